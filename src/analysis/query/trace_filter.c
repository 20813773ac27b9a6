#include "analysis/query/trace_filter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/exit_types.h"
#include "analysis/common/losses.h"
#include "analysis/common/probed_calls.h"
#include "analysis/query/operands.h"
#include "rule/typed_filter.h"

/*
 * Some entries never get an exit. Whenever this many are pending, they become `earlier_pairs`, and
 * those that were there before are dropped.
 */
enum { OPEN_MAX = 1 << 17 };

/*
 * Losses are tracked in this many slots, by recording and CPU. On a larger machine, CPUs share
 * slots.
 */
enum { LOSS_SLOTS = 256 };

/* The rules, as bound to one event type. An empty program rejects every event. */
struct type_filter {
	const struct event_type *type;
	uint64_t recording; /* a hash, which keeps the pairs of different recordings apart */
	struct filter_program single; /* judges an event on its own */
	struct context_indexes contexts;
	/* The members below are set only for an entry. */
	const struct event_type *usual_exit; /* the exit type that belongs to the entry, or NULL */
	struct filter_program pair_at_entry; /* decides at the entry that the exit will pass too */
	struct filter_program pair_at_exit;  /* otherwise judges the exit, merged with its entry */
	const struct event_type *exit; /* the type that `pair_at_exit` and `pair` were made for */
	struct event_type pair; /* the type of a merged exit; it owns only its array of fields */
};

/* An entry that is waiting for its exit. The bytes of its strings and arrays follow `values`. */
struct pending_entry {
	struct type_filter *type_filter;
	bool passed_at_entry;
	uint64_t time;
	int64_t cpu;
	struct field_value values[];
};

struct trace_filter {
	const struct rules *rules;
	const struct reader *reader;
	bool has_filters;
	bool has_failed;
	uint64_t named_contexts;
	uint64_t missed_contexts;
	bool merges_entries;
	/* Each event type's filter, by `type_index`. It is NULL until an event has the type. */
	struct type_filter **type_filters;
	size_t type_count;
	struct exit_types exits;
	struct map open_pairs; /* each struct pending_entry, by pair_key() and recording */
	struct map earlier_pairs;
	/* The end of the latest loss of kernel events, by the trace's clock. */
	uint64_t lost_until[LOSS_SLOTS];
	struct pending_entry *ended; /* the entry whose bytes `merged` points to */
	struct event merged;
	struct text merged_values;
	struct operands operands;
};

struct trace_filter *trace_filter_create(const struct rules *rules, const struct reader *reader,
					 bool merges_entries)
{
	struct trace_filter *filter = xcalloc(1, sizeof(*filter));
	filter->rules = rules;
	filter->reader = reader;
	filter->merges_entries = merges_entries;
	filter->has_filters = rules_have_filters(rules);
	filter->missed_contexts = filter->named_contexts = rules_used_contexts(rules);
	return filter;
}

void trace_filter_destroy(struct trace_filter *filter)
{
	for (size_t i = 0; i < filter->type_count; i++) {
		struct type_filter *type_filter = filter->type_filters[i];
		if (!type_filter)
			continue;
		free(type_filter->single.code);
		free(type_filter->pair_at_entry.code);
		free(type_filter->pair_at_exit.code);
		free(type_filter->pair.fields);
		free(type_filter);
	}
	map_destroy(&filter->open_pairs, free);
	map_destroy(&filter->earlier_pairs, free);
	text_destroy(&filter->merged_values);
	exit_types_destroy(&filter->exits);
	operands_destroy(&filter->operands);
	free(filter->ended);
	free(filter->type_filters);
	free(filter);
}

bool trace_filter_has_failed(const struct trace_filter *filter)
{
	return filter->has_failed;
}

uint64_t trace_filter_missed_contexts(const struct trace_filter *filter)
{
	return filter->missed_contexts;
}

/*
 * Binds the filters of the rules that select this `phase` of the type of `type_filter`. The
 * filters' names are looked up in the type `fields`.
 */
static struct filter_program compile(struct trace_filter *filter,
				     const struct type_filter *type_filter, enum phase phase,
				     enum filter_phases filters, const struct event_type *fields)
{
	struct typed_resolver names = typed_resolver(fields);
	names.contexts = type_filter->contexts.available;
	struct bind_request request = { type_filter->type, type_filter->usual_exit, phase, filters,
					&names.names };
	struct filter_program program;
	filter->has_failed |= !rules_bind(filter->rules, &request, &program);
	return program;
}

/*
 * Returns a hash of the event's recording. A hash is enough, since it is only mixed into the 64-bit
 * keys of pairs and into the choice of a loss slot.
 */
static uint64_t recording_hash(const struct event *event)
{
	return text_hash(event->schema->recording) ^ text_hash(event->schema->clock_uuid) << 1;
}

static uint64_t *lost_until(struct trace_filter *filter, uint64_t recording, int64_t cpu)
{
	return &filter->lost_until[(recording + (uint64_t)cpu) % LOSS_SLOTS];
}

void trace_filter_take_loss(struct trace_filter *filter, const struct event *loss)
{
	uint64_t *until = lost_until(filter, recording_hash(loss), loss->cpu);
	if (loss->is_kernel && loss_leaves_gap(loss))
		*until = MAX(*until, loss->time + loss->loss_duration);
}

static void prepare(struct trace_filter *filter, struct type_filter *type_filter,
		    const struct event *event)
{
	const struct event_type *type = type_filter->type = event->type;
	type_filter->usual_exit = type->phase == PHASE_ENTRY && filter->has_filters ?
					  exit_types_find(&filter->exits, filter->reader, type) :
					  NULL;
	type_filter->recording = recording_hash(event);
	context_indexes_find(&type_filter->contexts, event);
	filter->missed_contexts &= ~type_filter->contexts.available;
	type_filter->single = compile(filter, type_filter, type->phase,
				      type->phase == PHASE_ENTRY ? ENTRY_FILTERS : ALL_FILTERS,
				      type);
	if (type->phase == PHASE_ENTRY)
		type_filter->pair_at_entry =
			compile(filter, type_filter, PHASE_EXIT, ENTRY_FILTERS, type);
}

static bool passes(struct trace_filter *filter, const struct filter_program *program,
		   const struct event *event)
{
	if (!filter->has_filters || !program->length)
		return program->length;
	operands_load(&filter->operands, filter->reader, event,
		      &filter->type_filters[event->type_index]->contexts,
		      program->reads_extras ? filter->named_contexts : 0);
	return program_run(program, filter->operands.fields, filter->operands.extras);
}

/* Returns a key that an entry and its exit share. A thread is in only one system call at a time. */
static uint64_t pair_key(const struct event *event)
{
	if (type_is_call(event->type))
		return call_key(event);
	if (event->type->selectors)
		return ~((uint64_t)event->pid_ns << 32 | (uint32_t)event->tid);
	return span_key(event);
}

static size_t value_size(const struct field *field, const struct field_value *value)
{
	return field->type.shape == SHAPE_NUMBER ? 0 : value->count * field->type.size;
}

static void remember_entry(struct trace_filter *filter, struct type_filter *type_filter,
			   const struct event *event)
{
	const struct event_type *type = event->type;
	size_t size = sizeof(struct pending_entry) + type->field_count * sizeof(struct field_value);
	size_t bytes_at = size;
	for (size_t i = 0; i < type->field_count; i++)
		size += value_size(&type->fields[i], &event->values[i]);

	struct pending_entry *open = xcalloc(1, size);
	open->type_filter = type_filter;
	open->passed_at_entry = passes(filter, &type_filter->pair_at_entry, event);
	open->time = event->time;
	open->cpu = event->cpu;
	for (size_t i = 0; i < type->field_count; i++) {
		struct field_value *value = &open->values[i];
		*value = event->values[i];
		if (type->fields[i].type.shape == SHAPE_NUMBER)
			continue;
		size_t length = value_size(&type->fields[i], value);
		value->data = memcpy((char *)open + bytes_at, value->data, length);
		bytes_at += length;
	}
	uint64_t key = pair_key(event) ^ type_filter->recording;
	if (filter->open_pairs.count == OPEN_MAX) {
		map_destroy(&filter->earlier_pairs, free);
		filter->earlier_pairs = filter->open_pairs;
		filter->open_pairs = (struct map){ 0 };
	}
	if (filter->earlier_pairs.count)
		free(map_take(&filter->earlier_pairs, key));
	free(map_put(&filter->open_pairs, key, open));
}

/*
 * Makes the type of a merged exit, and binds the exit's filters to it. It has the exit's fields,
 * `duration` if the exit lacks that, and the entry's fields except those that both events begin
 * with.
 */
static void prepare_pair(struct trace_filter *filter, struct type_filter *type_filter,
			 const struct event_type *exit)
{
	struct event_type *pair = &type_filter->pair;
	free(pair->fields);
	*pair = (struct event_type){ exit->name, PHASE_EXIT, exit->level,
				     .selectors = exit->selectors };
	for (size_t i = 0; i < exit->field_count; i++)
		*array_push(pair->fields, pair->field_count) = exit->fields[i];
	if (typed_find_field(exit, NAME_EXIT,
			     (struct substring){ "duration", strlen("duration") }) < 0)
		*array_push(pair->fields, pair->field_count) =
			(struct field){ .name = "duration", .type = TYPE_U64 };
	size_t shared = 0;
	while (shared < MIN(exit->field_count, type_filter->type->field_count) &&
	       strcmp(exit->fields[shared].name, type_filter->type->fields[shared].name) == 0)
		shared++;
	for (size_t i = shared; i < type_filter->type->field_count; i++)
		*array_push(pair->fields, pair->field_count) = type_filter->type->fields[i];

	free(type_filter->pair_at_exit.code);
	type_filter->pair_at_exit = compile(filter, type_filter, PHASE_EXIT, EXIT_FILTERS, pair);
	type_filter->exit = exit;
}

static const struct event *close_pair(struct trace_filter *filter, struct pending_entry *open,
				      const struct event *event)
{
	free(filter->ended);
	filter->ended = open;
	if (open->passed_at_entry && !filter->merges_entries)
		return event;

	struct type_filter *type_filter = open->type_filter;
	if (type_filter->exit != event->type)
		prepare_pair(filter, type_filter, event->type);
	size_t count = type_filter->pair.field_count,
	       exit_fields = event_type_exit_field_count(&type_filter->pair);
	struct field_value *values =
		(void *)text_reserve(&filter->merged_values, count * sizeof(*values));
	values[exit_fields - 1].number = event->time - open->time;
	memcpy(values, event->values, event->type->field_count * sizeof(*values));
	memcpy(values + exit_fields,
	       open->values + type_filter->type->field_count - (count - exit_fields),
	       (count - exit_fields) * sizeof(*values));

	filter->merged = *event;
	filter->merged.type = &type_filter->pair;
	filter->merged.values = values;
	return open->passed_at_entry ||
			       passes(filter, &type_filter->pair_at_exit, &filter->merged) ?
		       &filter->merged :
		       NULL;
}

/*
 * Returns whether a system call's exit may belong to a later call than `open`, because of a loss or
 * a pause between them.
 */
static bool is_in_doubt(struct trace_filter *filter, const struct pending_entry *open,
			const struct event *exit)
{
	if (!exit->type->selectors || type_is_call(exit->type))
		return false;
	uint64_t recording = open->type_filter->recording;
	int64_t began = (int64_t)((uint64_t)exit->wall_time - (exit->time - open->time));
	return *lost_until(filter, recording, open->cpu) > open->time ||
	       *lost_until(filter, recording, exit->cpu) > open->time ||
	       pauses_end_between(exit->pauses, began, exit->wall_time);
}

/*
 * Removes and returns the pending entry of an exit. Returns NULL if there is none that can be
 * trusted, or if the exit already carries its entry's fields.
 */
static struct pending_entry *take_entry(struct trace_filter *filter, const struct event *event)
{
	const struct event_type *type = event->type;
	uint64_t key = pair_key(event) ^ filter->type_filters[event->type_index]->recording;
	struct pending_entry *open = map_take(&filter->open_pairs, key);
	open = open ? open : map_take(&filter->earlier_pairs, key);
	if (open && (open->passed_at_entry || !is_in_doubt(filter, open, event)) &&
	    event_type_exit_field_count(type) == type->field_count &&
	    (!type->selectors || strcmp(type->selectors, open->type_filter->type->selectors) == 0))
		return open;
	free(open);
	return NULL;
}

const struct event *trace_filter_apply(struct trace_filter *filter, const struct event *event)
{
	const struct event_type *type = event->type;
	while (filter->type_count <= event->type_index)
		*array_push(filter->type_filters, filter->type_count) = NULL;
	struct type_filter *type_filter = filter->type_filters[event->type_index];
	if (!type_filter)
		prepare(filter,
			type_filter = filter->type_filters[event->type_index] =
				xcalloc(1, sizeof(*type_filter)),
			event);

	bool pairs = (filter->has_filters || filter->merges_entries) &&
		     (!type->selectors || event->tid >= 0 || type_is_call(type));
	if (pairs && type->phase == PHASE_ENTRY)
		remember_entry(filter, type_filter, event);
	struct pending_entry *open =
		pairs && type->phase == PHASE_EXIT ? take_entry(filter, event) : NULL;
	if (open)
		return close_pair(filter, open, event);
	return passes(filter, &type_filter->single, event) ? event : NULL;
}
