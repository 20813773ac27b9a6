/*
 * Applies rules to the pairs that the sifter cannot judge, because only a story knows of them:
 * those that --pair makes, and those that are unfinished. A filter sees such a pair as one event,
 * with the fields of its end, its duration, and the fields of its start.
 */
#pragma once

#include "analysis/query/operands.h"
#include "analysis/query/query.h"

/* Set the first two members, and zero the rest. */
struct pair_filter {
	const struct query_options *options;
	const struct reader *reader;
	struct map forms; /* by the types of the two halves */
	struct operands operands;
	struct text values;
};

void pair_filter_destroy(struct pair_filter *filter);

/* Whether the verdict on a pair can differ from the query's verdicts on its events. */
static inline bool pair_filter_is_needed(const struct query_options *options)
{
	return options->pids.count || rules_have_filters(&options->rules);
}

/* end is NULL for a pair that is unfinished. */
bool pair_filter_passes(struct pair_filter *filter, const struct event *start,
			const struct event *end, uint64_t duration);

/* Returns the pair as the one event that filters see. It holds until the filter's next use. */
struct event pair_filter_join(struct pair_filter *filter, const struct event *start,
			      const struct event *end, uint64_t duration);

/* Makes the type that filters see. It borrows all but its list of fields. end may be NULL. */
struct event_type pair_filter_type(const struct event_type *start, const struct event_type *end);
