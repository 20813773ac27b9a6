/*
 * Applies a query's rules to the pairs that query/trace_filter.h cannot judge, because only the
 * trace state (trace_state.h) knows of them: the custom pairs of --pair, and unfinished pairs. A
 * filter sees such a pair as one event, with the fields of its end, then `duration`, and then the
 * fields of its start.
 */
#pragma once

#include "analysis/query/operands.h"
#include "analysis/query/query.h"

/*
 * A query's rules, prepared for judging whole pairs. Set `options` and `reader`, and zero the rest.
 */
struct pair_filter {
	const struct query_options *options;
	const struct reader *reader;
	struct map forms; /* the bound filters, by the event types of the start and the end */
	struct operands operands;
	struct text values; /* the fields of the latest joined event */
};

void pair_filter_destroy(struct pair_filter *filter);

/*
 * Returns whether the query has -p or a filter. Only then can its verdict on a whole pair differ
 * from its verdicts on the pair's two events.
 */
static inline bool pair_filter_is_needed(const struct query_options *options)
{
	return options->pids.count || rules_have_filters(&options->rules);
}

/* Returns whether the rules and -p select a pair. `end` is NULL if the pair is unfinished. */
bool pair_filter_passes(struct pair_filter *filter, const struct event *start,
			const struct event *end, uint64_t duration);

/*
 * Returns a pair as the single event that filters see, which is valid until the next use of
 * `filter`. `end` is NULL if the pair is unfinished.
 */
struct event pair_filter_join(struct pair_filter *filter, const struct event *start,
			      const struct event *end, uint64_t duration);

/*
 * Returns the type of the single event that filters see for a pair. `end` is NULL for an unfinished
 * pair. The caller frees the result's `fields` array, and all else in the result is borrowed.
 */
struct event_type pair_filter_type(const struct event_type *start, const struct event_type *end);
