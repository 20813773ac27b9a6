#include "analysis/query/trace_filter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/probed_calls.h"
#include "analysis/query/operands.h"
#include "analysis/state/trace_state.h"
#include "rule/typed_filter.h"

/* Some never end. When so many more have piled up, the earlier ones are given up. */
enum { OPEN_MAX = 1 << 17 };

/* CPUs beyond these share a slot. */
enum { LOSS_SLOTS = 256 };

struct type_sieve {
	const struct event_type *type;
	uint64_t recording; /* a hash, which keeps the pairs of different recordings apart */
	struct program own;
	struct context_places contexts;
	/* Of an entry: whether its exit follows it, and if not whether the two pass as one. */
	const struct event_type *usual_exit; /* or NULL */
	struct program follower;
	struct program whole;
	const struct event_type *exit; /* that whole and pair were made for */
	struct event_type pair;	       /* borrows its name, spellings and fields' names */
};

/* A pair that has begun. The values' bytes follow them. */
struct open_pair {
	struct type_sieve *sieve;
	bool is_followed;
	uint64_t time;
	int64_t cpu;
	struct value values[];
};

struct sifter {
	const struct rules *rules;
	const struct reader *reader;
	bool has_filters;
	bool has_failed;
	uint64_t named_contexts;
	uint64_t missed_contexts;
	bool merges;
	struct type_sieve **sieves; /* by type; NULL until one is met */
	size_t type_count;
	struct map open_pairs;
	struct map earlier_pairs;
	uint64_t lost_until[LOSS_SLOTS]; /* of the kernel's events, by the trace's clock */
	struct open_pair *ended;
	struct event merged;
	struct text merged_values;
	struct operands operands;
};

struct sifter *sifter_create(const struct rules *rules, const struct reader *reader, bool merges)
{
	struct sifter *sifter = xcalloc(1, sizeof(*sifter));
	sifter->rules = rules;
	sifter->reader = reader;
	sifter->merges = merges;
	sifter->has_filters = rules_have_filters(rules);
	sifter->missed_contexts = sifter->named_contexts = rules_contexts(rules);
	return sifter;
}

void sifter_destroy(struct sifter *sifter)
{
	for (size_t i = 0; i < sifter->type_count; i++) {
		struct type_sieve *sieve = sifter->sieves[i];
		if (!sieve)
			continue;
		free(sieve->own.code);
		free(sieve->follower.code);
		free(sieve->whole.code);
		free(sieve->pair.fields);
		free(sieve);
	}
	map_destroy(&sifter->open_pairs, free);
	map_destroy(&sifter->earlier_pairs, free);
	text_destroy(&sifter->merged_values);
	operands_destroy(&sifter->operands);
	free(sifter->ended);
	free(sifter->sieves);
	free(sifter);
}

bool sifter_has_failed(const struct sifter *sifter)
{
	return sifter->has_failed;
}

uint64_t sifter_missed_contexts(const struct sifter *sifter)
{
	return sifter->missed_contexts;
}

/* Of the rules that select this half of the sieve's type, on the fields of another type. */
static struct program compile(struct sifter *sifter, const struct type_sieve *sieve, enum half half,
			      enum filters filters, const struct event_type *fields)
{
	struct typed_names names = typed_names(fields);
	names.contexts = sieve->contexts.available;
	struct bind_request request = { sieve->type, sieve->usual_exit, half, filters,
					&names.names };
	struct program program;
	sifter->has_failed |= !rules_bind(sifter->rules, &request, &program);
	return program;
}

static uint64_t recording_hash(const struct event *event)
{
	return text_hash(event->schema->recording) ^ text_hash(event->schema->clock_uuid) << 1;
}

static uint64_t *lost_until(struct sifter *sifter, uint64_t recording, int64_t cpu)
{
	return &sifter->lost_until[(recording + (uint64_t)cpu) % LOSS_SLOTS];
}

void sifter_take_loss(struct sifter *sifter, const struct event *loss)
{
	uint64_t *until = lost_until(sifter, recording_hash(loss), loss->cpu);
	if (loss->is_kernel && loss_leaves_gap(loss))
		*until = MAX(*until, loss->time + loss->loss_duration);
}

static void prepare(struct sifter *sifter, struct type_sieve *sieve, const struct event *event)
{
	const struct event_type *type = sieve->type = event->type;
	size_t count;
	const struct event_type *const *types = reader_types(sifter->reader, &count);
	sieve->usual_exit = type->half == HALF_ENTRY && sifter->has_filters ?
				    types_find_exit(types, count, type) :
				    NULL;
	sieve->recording = recording_hash(event);
	context_places_find(&sieve->contexts, event);
	sifter->missed_contexts &= ~sieve->contexts.available;
	sieve->own = compile(sifter, sieve, type->half,
			     type->half == HALF_ENTRY ? ENTRY_FILTERS : ALL_FILTERS, type);
	if (type->half == HALF_ENTRY)
		sieve->follower = compile(sifter, sieve, HALF_EXIT, ENTRY_FILTERS, type);
}

static bool passes(struct sifter *sifter, const struct program *program, const struct event *event)
{
	if (!sifter->has_filters || !program->length)
		return program->length;
	operands_load(&sifter->operands, sifter->reader, event,
		      &sifter->sieves[event->type_index]->contexts,
		      program->reads_extras ? sifter->named_contexts : 0);
	return program_run(program, sifter->operands.fields, sifter->operands.extras);
}

/* A thread is in one system call. */
static uint64_t pair_key(const struct event *event)
{
	if (type_is_call(event->type))
		return call_key(event);
	if (event->type->spellings)
		return ~((uint64_t)event->pid_ns << 32 | (uint32_t)event->tid);
	return span_key(event);
}

static size_t value_size(const struct field *field, const struct value *value)
{
	return field->type.shape == SHAPE_NUMBER ? 0 : value->count * field->type.size;
}

static void open_pair(struct sifter *sifter, struct type_sieve *sieve, const struct event *event)
{
	const struct event_type *type = event->type;
	size_t size = sizeof(struct open_pair) + type->field_count * sizeof(struct value);
	size_t bytes_at = size;
	for (size_t i = 0; i < type->field_count; i++)
		size += value_size(&type->fields[i], &event->values[i]);

	struct open_pair *open = xcalloc(1, size);
	open->sieve = sieve;
	open->is_followed = passes(sifter, &sieve->follower, event);
	open->time = event->time;
	open->cpu = event->cpu;
	for (size_t i = 0; i < type->field_count; i++) {
		struct value *value = &open->values[i];
		*value = event->values[i];
		if (type->fields[i].type.shape == SHAPE_NUMBER)
			continue;
		size_t length = value_size(&type->fields[i], value);
		value->data = memcpy((char *)open + bytes_at, value->data, length);
		bytes_at += length;
	}
	uint64_t key = pair_key(event) ^ sieve->recording;
	if (sifter->open_pairs.count == OPEN_MAX) {
		map_destroy(&sifter->earlier_pairs, free);
		sifter->earlier_pairs = sifter->open_pairs;
		sifter->open_pairs = (struct map){ 0 };
	}
	if (sifter->earlier_pairs.count)
		free(map_take(&sifter->earlier_pairs, key));
	free(map_put(&sifter->open_pairs, key, open));
}

/* The exit's fields, the duration if those lack it, and the entry's but for those that both begin
 * with. */
static void prepare_pair(struct sifter *sifter, struct type_sieve *sieve,
			 const struct event_type *exit)
{
	struct event_type *pair = &sieve->pair;
	free(pair->fields);
	*pair = (struct event_type){ exit->name, HALF_EXIT, exit->level,
				     .spellings = exit->spellings };
	for (size_t i = 0; i < exit->field_count; i++)
		*array_push(pair->fields, pair->field_count) = exit->fields[i];
	if (typed_find(exit, NAME_EXIT, (struct word){ "duration", strlen("duration") }) < 0)
		*array_push(pair->fields, pair->field_count) =
			(struct field){ .name = "duration", .type = TYPE_U64 };
	size_t shared = 0;
	while (shared < MIN(exit->field_count, sieve->type->field_count) &&
	       strcmp(exit->fields[shared].name, sieve->type->fields[shared].name) == 0)
		shared++;
	for (size_t i = shared; i < sieve->type->field_count; i++)
		*array_push(pair->fields, pair->field_count) = sieve->type->fields[i];

	free(sieve->whole.code);
	sieve->whole = compile(sifter, sieve, HALF_EXIT, EXIT_FILTERS, pair);
	sieve->exit = exit;
}

static const struct event *close_pair(struct sifter *sifter, struct open_pair *open,
				      const struct event *event)
{
	free(sifter->ended);
	sifter->ended = open;
	if (open->is_followed && !sifter->merges)
		return event;

	struct type_sieve *sieve = open->sieve;
	if (sieve->exit != event->type)
		prepare_pair(sifter, sieve, event->type);
	size_t count = sieve->pair.field_count, own = event_type_exit_fields(&sieve->pair);
	struct value *values = (void *)text_room(&sifter->merged_values, count * sizeof(*values));
	values[own - 1].number = event->time - open->time;
	memcpy(values, event->values, event->type->field_count * sizeof(*values));
	memcpy(values + own, open->values + sieve->type->field_count - (count - own),
	       (count - own) * sizeof(*values));

	sifter->merged = *event;
	sifter->merged.type = &sieve->pair;
	sifter->merged.values = values;
	return open->is_followed || passes(sifter, &sieve->whole, &sifter->merged) ?
		       &sifter->merged :
		       NULL;
}

/* After a loss or a pause, a system call's exit may be of a later call than this entry. */
static bool is_in_doubt(struct sifter *sifter, const struct open_pair *open,
			const struct event *exit)
{
	if (!exit->type->spellings || type_is_call(exit->type))
		return false;
	uint64_t recording = open->sieve->recording;
	int64_t began = (int64_t)((uint64_t)exit->wall_time - (exit->time - open->time));
	return *lost_until(sifter, recording, open->cpu) > open->time ||
	       *lost_until(sifter, recording, exit->cpu) > open->time ||
	       pauses_divide(exit->pauses, began, exit->wall_time);
}

/* The entry of an exit that was recorded with it, or NULL. */
static struct open_pair *take_entry(struct sifter *sifter, const struct event *event)
{
	const struct event_type *type = event->type;
	uint64_t key = pair_key(event) ^ sifter->sieves[event->type_index]->recording;
	struct open_pair *open = map_take(&sifter->open_pairs, key);
	open = open ? open : map_take(&sifter->earlier_pairs, key);
	if (open && (open->is_followed || !is_in_doubt(sifter, open, event)) &&
	    event_type_exit_fields(type) == type->field_count &&
	    (!type->spellings || strcmp(type->spellings, open->sieve->type->spellings) == 0))
		return open;
	free(open);
	return NULL;
}

const struct event *sifter_pass(struct sifter *sifter, const struct event *event)
{
	const struct event_type *type = event->type;
	while (sifter->type_count <= event->type_index)
		*array_push(sifter->sieves, sifter->type_count) = NULL;
	struct type_sieve *sieve = sifter->sieves[event->type_index];
	if (!sieve)
		prepare(sifter,
			sieve = sifter->sieves[event->type_index] = xcalloc(1, sizeof(*sieve)),
			event);

	bool pairs = (sifter->has_filters || sifter->merges) &&
		     (!type->spellings || event->tid >= 0 || type_is_call(type));
	if (pairs && type->half == HALF_ENTRY)
		open_pair(sifter, sieve, event);
	struct open_pair *open = pairs && type->half == HALF_EXIT ? take_entry(sifter, event) :
								    NULL;
	if (open)
		return close_pair(sifter, open, event);
	return passes(sifter, &sieve->own, event) ? event : NULL;
}
