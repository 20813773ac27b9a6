/* The events of some traces that a user has asked for, in time order. Losses are always among them.
 */
#pragma once

#include "analysis/query/thread_attribution.h"
#include "analysis/query/time_bound.h"
#include "analysis/query/trace_filter.h"
#include "base/units.h"

struct query_options {
	struct rules rules;
	struct numbers pids;
	struct time_bound begin;
	struct time_bound end;
};

struct query {
	const struct query_options *options;
	struct reader *reader;
	struct trace_filter *trace_filter;
	struct attribution *attribution; /* or NULL */
	bool takes_all;
	bool is_pass_through; /* and nothing is left to check or note */
	int64_t begin;
	int64_t end;
	int64_t first_event_time; /* event's time, if there is a window */
	bool has_later_events;	  /* after its end */
	bool has_events;	  /* whether asked for or not */
	bool has_passed;
};

/* Both are borrowed. */
void query_init(struct query *query, const struct query_options *options, struct reader *reader);
void query_destroy(struct query *query);
const struct event *query_filter(struct query *query, const struct event *event);

/* Whether -p names the event's process. A thread's id stands in where that is not known. */
static inline bool query_has_process(const struct query_options *options, const struct event *event)
{
	int64_t id = event->pid < 0 ? event->tid : event->pid;
	return id >= 0 && numbers_have(&options->pids, id);
}

/* Also those in the window that were not asked for. */
static inline const struct event *query_next_any(struct query *query, bool *ret_is_wanted)
{
	for (const struct event *event; (event = reader_next(query->reader));) {
		*ret_is_wanted = true;
		if (query->is_pass_through)
			return event;
		if (query->attribution)
			event = attribution_apply(query->attribution, event);
		query->has_events |= event->type != NULL;
		if ((query->has_later_events = event->wall_time > query->end))
			break;
		// Also before the window, where a span that ends inside it may have begun.
		const struct event *passed = query->takes_all ? event : query_filter(query, event);
		if (event->wall_time < query->begin &&
		    (event->type ||
		     (uint64_t)query->begin - event->wall_time > event->loss_duration))
			continue;
		query->has_passed |= passed && passed->type;
		query->is_pass_through = query->has_passed && query->takes_all &&
					 !query->attribution && query->begin == INT64_MIN &&
					 query->end == INT64_MAX;
		*ret_is_wanted = passed;
		return passed ? passed : event;
	}
	return NULL;
}

static inline const struct event *query_next(struct query *query)
{
	const struct event *event;
	for (bool is_passed = false; (event = query_next_any(query, &is_passed)) && !is_passed;)
		continue;
	return event;
}
