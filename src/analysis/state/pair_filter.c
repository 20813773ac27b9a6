#include "analysis/state/pair_filter.h"

#include <stdlib.h>

#include "rule/typed_filter.h"

/* The joined type of one start type and one end type, and the filters as bound to it. */
struct pair_form {
	struct event_type type;
	struct context_indexes contexts;
	struct filter_program program;
};

static void form_free(void *pointer)
{
	struct pair_form *form = pointer;
	free(form->type.fields);
	program_destroy(&form->program);
	free(form);
}

void pair_filter_destroy(struct pair_filter *filter)
{
	map_destroy(&filter->forms, form_free);
	operands_destroy(&filter->operands);
	text_destroy(&filter->values);
}

struct event_type pair_filter_type(const struct event_type *start, const struct event_type *end)
{
	// In a type that has `spellings`, the fields up to the first "duration" count as the
	// exit's.
	struct event_type pair = { start->name, PHASE_EXIT, start->level, .selectors = "" };
	for (size_t i = 0; end && i < end->field_count; i++)
		*array_push(pair.fields, pair.field_count) = end->fields[i];
	*array_push(pair.fields, pair.field_count) =
		(struct field){ .name = "duration", .type = TYPE_U64 };
	for (size_t i = 0; i < start->field_count; i++)
		*array_push(pair.fields, pair.field_count) = start->fields[i];
	return pair;
}

static const struct pair_form *find_form(struct pair_filter *filter, const struct event *start,
					 const struct event *end)
{
	uint64_t key = (uint64_t)start->type_index << 32 | (end ? end->type_index + 1 : 0);
	struct pair_form *form = map_get(&filter->forms, key);
	if (form)
		return form;
	map_put(&filter->forms, key, form = xcalloc(1, sizeof(*form)));
	form->type = pair_filter_type(start->type, end ? end->type : NULL);
	const struct event *last = end ? end : start;
	context_indexes_find(&form->contexts, last);
	struct typed_resolver names = typed_resolver(&form->type);
	names.contexts = form->contexts.available;
	struct bind_request request = { last->type, NULL,
					last->type->phase ? PHASE_EXIT : PHASE_INSTANT, ALL_FILTERS,
					&names.names };
	// A failure is ignored here, since the trace filter reports filters that are too long to
	// bind.
	rules_bind(&filter->options->rules, &request, &form->program);
	return form;
}

static bool is_of_wanted_process(const struct pair_filter *filter, const struct event *event)
{
	return !filter->options->pids.count || query_has_process(filter->options, event);
}

struct event pair_filter_join(struct pair_filter *filter, const struct event *start,
			      const struct event *end, uint64_t duration)
{
	filter->values.length = 0;
	if (end)
		text_add(&filter->values, end->values,
			 end->type->field_count * sizeof(struct field_value));
	text_add(&filter->values, &(struct field_value){ .number = duration },
		 sizeof(struct field_value));
	text_add(&filter->values, start->values,
		 start->type->field_count * sizeof(struct field_value));

	struct event whole = end ? *end : *start;
	whole.type = &find_form(filter, start, end)->type;
	whole.values = (const void *)filter->values.data;
	return whole;
}

bool pair_filter_passes(struct pair_filter *filter, const struct event *start,
			const struct event *end, uint64_t duration)
{
	const struct pair_form *form = find_form(filter, start, end);
	if (!form->program.length ||
	    !(is_of_wanted_process(filter, start) || (end && is_of_wanted_process(filter, end))))
		return false;
	struct event whole = pair_filter_join(filter, start, end, duration);
	operands_load(&filter->operands, filter->reader, &whole, &form->contexts,
		      form->program.reads_extras ? form->contexts.available : 0);
	return program_run(&form->program, filter->operands.fields, filter->operands.extras);
}
