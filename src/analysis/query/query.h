/*
 * Reads the events that the user asked for, in time order. A query applies rules (-e, -x, -f),
 * process ids (-p) and a time window (--begin, --end). An event that passes all three is "wanted".
 * Records of lost events within the window are always wanted.
 */
#pragma once

#include "analysis/query/thread_attribution.h"
#include "analysis/query/time_bound.h"
#include "analysis/query/trace_filter.h"
#include "base/units.h"

struct query_options {
	struct rules rules;
	struct number_list pids;
	struct time_bound begin;
	struct time_bound end;
};

struct query {
	const struct query_options *options;
	struct reader *reader;
	struct trace_filter *trace_filter; /* applies the rules */
	/* Supplies the thread ids that kernel events lack. It is NULL if no trace needs that. */
	struct attribution *attribution;
	bool takes_all; /* whether the rules and -p let every event through */
	/*
	 * Nothing is left to check or to note, so events go straight from the reader to the caller.
	 */
	bool is_pass_through;
	int64_t begin; /* the window's first wall time, or INT64_MIN */
	int64_t end;   /* the window's last wall time, or INT64_MAX */
	/* The wall time of the traces' first event, if --begin or --end was given. */
	int64_t first_event_time;
	bool has_later_events; /* whether reading has stopped at an event after the window */
	bool has_events;       /* whether the traces have any event, wanted or not */
	bool has_passed;       /* whether any event has been wanted so far */
};

/*
 * Borrows `options` and `reader`. It makes the reader skip to the window's start, unless the rules
 * or -p need earlier events.
 */
void query_init(struct query *query, const struct query_options *options, struct reader *reader);
void query_destroy(struct query *query);
/*
 * Applies -p and the rules for query_next_any(). Returns the event to show, or NULL to reject it.
 */
const struct event *query_filter(struct query *query, const struct event *event);

/*
 * Returns whether -p names the event's process id. An event without one is judged by its thread id.
 */
static inline bool query_has_process(const struct query_options *options, const struct event *event)
{
	int64_t id = event->pid < 0 ? event->tid : event->pid;
	return id >= 0 && number_list_has(&options->pids, id);
}

/*
 * Returns the next event or loss in the time window, or NULL at the end. It also returns the events
 * that the rules or -p reject, since an analysis needs them too, and `ret_is_wanted` is false for
 * those. The event is valid until the next call.
 */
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
		// The filter also sees events before the window, since a span that ends inside the
		// window may have begun there.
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

/* Returns the next wanted event or loss, or NULL at the end. It is valid until the next call. */
static inline const struct event *query_next(struct query *query)
{
	const struct event *event;
	for (bool is_passed = false; (event = query_next_any(query, &is_passed)) && !is_passed;)
		continue;
	return event;
}
