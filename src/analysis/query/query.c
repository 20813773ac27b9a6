#include "analysis/query/query.h"

/* Returns whether a filter applies to a pair, and so needs the entries from before the window. */
static bool filters_pairs(const struct rules *rules, const struct reader *reader)
{
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		for (size_t i = 0; rule->filter.node_count && i < count; i++)
			if (types[i]->phase == PHASE_ENTRY &&
			    rule_selects(rule, types[i], PHASE_EXIT))
				return true;
	return false;
}

static bool takes_all(const struct rule *rule)
{
	return rule->selects_everything && !rule->filter.node_count && !rule->level_min &&
	       rule->level_max == LEVEL_LAST && !rule->exclusions.applications.length &&
	       !rule->exclusions.kernel.length && !rule->exclusions.probe_count &&
	       !rule->printed_exclusions.count;
}

/*
 * Returns whether the query may depend on events' threads. If events lack their thread ids, it then
 * needs the context switches from before the window.
 */
static bool asks_for_threads(const struct query_options *options)
{
	return options->pids.count || rules_used_contexts(&options->rules);
}

/* Resolves --begin and --end, which are relative to the first event, and skips to the window. */
static void set_window(struct query *query)
{
	const struct query_options *options = query->options;
	struct reader *again = reader_reopen(query->reader);
	const struct event *first;
	while ((first = reader_next(again)) && !first->type)
		continue;
	if (first && options->begin.kind)
		query->begin = time_bound_resolve(&options->begin, first->wall_time, first->time);
	if (first && options->end.kind)
		query->end = time_bound_resolve(&options->end, first->wall_time, first->time);
	query->has_events = first;
	query->first_event_time = first ? first->wall_time : 0;
	reader_destroy(again);
	if (options->begin.kind && !filters_pairs(&options->rules, query->reader) &&
	    !(query->attribution && asks_for_threads(options)))
		reader_skip(query->reader, query->begin);
}

void query_init(struct query *query, const struct query_options *options, struct reader *reader)
{
	*query = (struct query){ options,
				 reader,
				 trace_filter_create(&options->rules, reader, false),
				 attribution_create(reader),
				 .begin = INT64_MIN,
				 .end = INT64_MAX };
	if (query->attribution && asks_for_threads(options))
		attribution_look_ahead(query->attribution);
	query->takes_all = !options->pids.count && takes_all(options->rules.items);
	if (options->begin.kind || options->end.kind)
		set_window(query);
}

void query_destroy(struct query *query)
{
	trace_filter_destroy(query->trace_filter);
	attribution_destroy(query->attribution);
}

const struct event *query_filter(struct query *query, const struct event *event)
{
	if (!event->type) {
		trace_filter_take_loss(query->trace_filter, event);
		return event;
	}
	if (query->options->pids.count && !query_has_process(query->options, event))
		return NULL;
	return trace_filter_apply(query->trace_filter, event);
}
