#include "analysis/profile/profile.h"

#include "analysis/profile/off_cpu.h"
#include "analysis/query/operands.h"
#include "analysis/state/trace_state.h"

struct weigher {
	struct profile_builder *builder;
	struct evaluator evaluator;
	struct trace_state state; /* used only if the formula needs a pair's exit */
};

/* Evaluates an event's weight. Returns false if that is unavailable, negative or not a number. */
static bool weigh(struct evaluator *evaluator, const struct event *event, uint64_t *ret)
{
	struct field field;
	struct field_value value;
	if (!evaluator_run(evaluator, event, &field, &value) || field.type.shape != SHAPE_NUMBER)
		return false;
	if (field.type.style != STYLE_FLOAT) {
		*ret = value.number;
		return !field.type.is_signed || (int64_t)value.number >= 0;
	}
	double real = value_float(value.number, field.type);
	*ret = real >= 0 && real < 0x1p63 ? (uint64_t)(real + 0.5) : 0;
	return real >= 0 && real < 0x1p63;
}

static void add_event(struct weigher *weigher, const struct event *event)
{
	uint64_t weight = 1;
	struct profile_node *node = profile_builder_find_stack(weigher->builder, event);
	if (node && (!weigher->evaluator.formula || weigh(&weigher->evaluator, event, &weight)))
		profile_add_weight(node, weight);
	else if (node)
		weigher->builder->profile->unweighted++;
}

/* Adds an unfinished pair, weighed by its entry's fields and its duration so far. */
static void add_unfinished(void *argument, const struct open_pair *open, bool is_at_end UNUSED,
			   const struct pair_instance *unfinished)
{
	struct weigher *weigher = argument;
	if (!unfinished || !open->is_wanted || !open->entry)
		return;
	struct event whole =
		pair_filter_join(&weigher->state.filter, open->entry, NULL, unfinished->duration);
	add_event(weigher, &whole);
}

static void gather_events(struct profile_builder *builder, struct query *query,
			  const struct formula *formula)
{
	static const struct custom_pairs none;
	struct weigher weigher = { builder, .evaluator = { formula, .reader = query->reader } };
	struct trace_state *state = &weigher.state;
	struct expr expr = formula ? filter_expr(&formula->parsed) : (struct expr){ 0 };
	bool weighs_pairs = expr_needs_exit(&expr);
	if (weighs_pairs) {
		error_destroy(trace_state_init(state, query->reader, &none, false));
		trace_state_follow_query(state, query);
		state->pairs.on_abandoned = add_unfinished;
		state->pairs.argument = &weigher;
	}
	bool is_wanted;
	for (const struct event *event; (event = query_next_any(query, &is_wanted));) {
		if (weighs_pairs)
			trace_state_take(state, event, is_wanted);
		if (!event->type)
			builder->profile->lost += event->lost;
		else if (is_wanted && !profile_builder_repeats_entry(builder, event->type))
			add_event(&weigher, event);
	}
	if (weighs_pairs)
		trace_state_finish(state);
	evaluator_destroy(&weigher.evaluator);
	trace_state_destroy(state);
}

void profile_gather(struct profile *profile, struct query *query,
		    const struct profile_options *options)
{
	struct profile_builder builder;
	profile_builder_begin(&builder, profile, query->reader, options->keeps_mangling);
	if (options->is_off_cpu)
		off_cpu_gather(&builder, query);
	else
		gather_events(&builder, query, options->formula);
	profile_builder_end(&builder);
}
