#include "analysis/sifter.h"

#include <stdlib.h>

#include "expr/extras.h"
#include "expr/typed.h"

enum { EXIT_FIELDS = 3 };

struct type_sieve {
	bool is_ready;
	struct program own;
	/* Of an entry: whether its exit follows it, and if not whether the two pass as one. */
	struct program follower;
	struct program whole;
	struct event_type pair; /* borrows its fields' names, and has no name of its own */
};

/* A span that has begun. The values' bytes follow them. */
struct open_span {
	struct type_sieve *sieve;
	bool is_followed;
	struct value values[];
};

struct sifter {
	const struct rules *rules;
	const struct reader *reader;
	bool has_filters;
	bool has_failed;
	struct type_sieve *sieves;
	size_t type_count;
	struct map open_spans;
	struct open_span *ended;
	struct event merged;
	struct text words;
};

struct sifter *sifter_create(const struct rules *rules, const struct reader *reader)
{
	struct sifter *sifter = xcalloc(1, sizeof(*sifter));
	sifter->rules = rules;
	sifter->reader = reader;
	reader_types(reader, &sifter->type_count);
	sifter->sieves = xcalloc(sifter->type_count, sizeof(*sifter->sieves));
	for (size_t i = 0; i < rules->count; i++)
		sifter->has_filters |= rules->items[i].filter.node_count > 0;
	return sifter;
}

void sifter_destroy(struct sifter *sifter)
{
	for (size_t i = 0; i < sifter->type_count; i++) {
		free(sifter->sieves[i].own.code);
		free(sifter->sieves[i].follower.code);
		free(sifter->sieves[i].whole.code);
		free(sifter->sieves[i].pair.fields);
	}
	map_destroy(&sifter->open_spans, free);
	text_destroy(&sifter->words);
	free(sifter->ended);
	free(sifter->sieves);
	free(sifter);
}

bool sifter_has_failed(const struct sifter *sifter)
{
	return sifter->has_failed;
}

enum filters { ENTRY_FILTERS = 1, EXIT_FILTERS = 2, ALL_FILTERS = 3 };

/* Of the rules that select this half of the event's type, on the fields of another type. */
static struct program compile(struct sifter *sifter, const struct event *event, enum half half,
			      enum filters filters, const struct event_type *fields)
{
	struct event_name name = event_type_name(event->type);
	name.half = half;
	struct typed_names names = typed_names(fields);
	names.lacks_context[EXTRA_VPID] = event->pid < 0;
	names.lacks_context[EXTRA_VTID] = event->tid < 0;
	for (struct binder binder = { .names = &names.names };;) {
		for (const struct rule *rule = sifter->rules->items;
		     rule < sifter->rules->items + sifter->rules->count; rule++) {
			struct matcher matcher = rule_matcher(rule);
			struct expr expr = filter_expr(&rule->filter);
			if (filters & (expr_needs_exit(&expr) ? EXIT_FILTERS : ENTRY_FILTERS) &&
			    matcher_selects(&matcher, &name, event->type->level))
				binder_add(&binder, &expr);
		}
		sifter->has_failed |= binder.failed;
		uint32_t length = binder.program.length;
		if (binder.program.code)
			return binder.program;
		binder = (struct binder){ .names = &names.names, .capacity = length };
		binder.program.code = xcalloc(length, sizeof(struct instruction));
	}
}

static void prepare(struct sifter *sifter, struct type_sieve *sieve, const struct event *event)
{
	const struct event_type *type = event->type;
	sieve->is_ready = true;
	sieve->own = compile(sifter, event, type->half,
			     type->half == HALF_ENTRY ? ENTRY_FILTERS : ALL_FILTERS, type);
	if (type->half != HALF_ENTRY)
		return;
	struct event_type *pair = &sieve->pair;
	*pair = (struct event_type){ .half = HALF_EXIT, .level = type->level };
	for (size_t i = 0; i < EXIT_FIELDS - 1 + type->field_count; i++)
		*array_push(pair->fields, pair->field_count) =
			i >= EXIT_FIELDS ?
				type->fields[i - EXIT_FIELDS + 1] :
				(struct field){ .name = (char *)extra_name(EXTRA_SPAN_ID + i),
						.type = { SHAPE_NUMBER, STYLE_DECIMAL, 8,
							  i == 2 } };
	sieve->follower = compile(sifter, event, HALF_EXIT, ENTRY_FILTERS, type);
	sieve->whole = compile(sifter, event, HALF_EXIT, EXIT_FILTERS, pair);
}

static bool passes(struct sifter *sifter, const struct program *program, const struct event *event)
{
	if (!sifter->has_filters || !program->length)
		return program->length;
	uint64_t *words =
		(void *)text_room(&sifter->words, 2 * event->type->field_count * sizeof(*words));
	typed_words(event->type, event->values, words);
	const struct thread_name *thread =
		program->reads_extras ? reader_thread(sifter->reader, event) : NULL;
	const uint64_t extras[EXTRAS] = { event->pid, event->tid, event->cpu,
					  (uintptr_t)(thread ? thread->thread : "") };
	return program_run(program, words, extras);
}

/* Ids are unique for each user, and a process has one user. */
static uint64_t span_key(const struct event *event)
{
	return event->values[0].number ^ (uint64_t)event->pid << 42;
}

static void open_span(struct sifter *sifter, struct type_sieve *sieve, const struct event *event)
{
	const struct event_type *type = event->type;
	size_t size = sizeof(struct open_span) + sieve->pair.field_count * sizeof(struct value);
	size_t bytes_at = size;
	for (size_t i = 0; i < type->field_count; i++)
		size += type->fields[i].type.shape == SHAPE_NUMBER ?
				0 :
				event->values[i].count * type->fields[i].type.size;
	struct open_span *span = xcalloc(1, size);
	span->sieve = sieve;
	span->is_followed = passes(sifter, &sieve->follower, event);
	for (size_t i = 1; i < type->field_count; i++) {
		struct value *value = &span->values[EXIT_FIELDS - 1 + i];
		*value = event->values[i];
		if (type->fields[i].type.shape == SHAPE_NUMBER)
			continue;
		size_t length = value->count * type->fields[i].type.size;
		value->data = memcpy((char *)span + bytes_at, value->data, length);
		bytes_at += length;
	}
	free(map_put(&sifter->open_spans, span_key(event), span));
}

static const struct event *close_span(struct sifter *sifter, struct open_span *span,
				      const struct event *event)
{
	free(sifter->ended);
	sifter->ended = span;
	if (span->is_followed)
		return event;
	memcpy(span->values, event->values, EXIT_FIELDS * sizeof(*event->values));
	span->sieve->pair.name = event->type->name;
	sifter->merged = *event;
	sifter->merged.type = &span->sieve->pair;
	sifter->merged.values = span->values;
	return passes(sifter, &span->sieve->whole, &sifter->merged) ? &sifter->merged : NULL;
}

const struct event *sifter_pass(struct sifter *sifter, const struct event *event)
{
	const struct event_type *type = event->type;
	struct type_sieve *sieve = &sifter->sieves[event->type_index];
	if (!sieve->is_ready)
		prepare(sifter, sieve, event);
	if (sifter->has_filters && type->half == HALF_ENTRY)
		open_span(sifter, sieve, event);
	bool may_have_entry = sifter->has_filters && type->half == HALF_EXIT &&
			      type->field_count == EXIT_FIELDS;
	struct open_span *span = may_have_entry ? map_take(&sifter->open_spans, span_key(event)) :
						  NULL;
	if (span)
		return close_span(sifter, span, event);
	return passes(sifter, &sieve->own, event) ? event : NULL;
}
