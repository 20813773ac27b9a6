#include "analysis/report/unfinished.h"

#include "analysis/report/slowest.h"

/*
 * --begin is also a way to read a part of a huge trace quickly, so the search before it is limited.
 */
enum { EARLIER_EVENTS_MAX = 10000000 };

/*
 * Returns the statistics of `type`. The pass before the window has pair types of its own, so those
 * are matched by name.
 */
static struct pair_stats *find_stats(struct report *report, struct pair_type *type)
{
	const struct pair_type *same =
		string_map_get(&report->state.infos.by_name, tagged_key(type->name, type->kind));
	if (same && !type->user_data)
		type->user_data = same->user_data;
	return type->user_data ? type->user_data : report_add_pair(report, type);
}

/* The pass before the window adds only the instances that reach from before the window into it. */
static bool belongs_in_report(const struct report *report, const struct pair_instance *instance)
{
	int64_t window_begin = report->state.window_begin;
	return !report->earlier_reader ||
	       (instance->begin < window_begin && instance->end > window_begin);
}

static struct pair_instance keep_instance(const struct pair_stats *pair,
					  const struct pair_instance *instance)
{
	struct pair_instance kept = *instance;
	kept.type = pair->type;
	kept.open_pair = NULL;
	return kept;
}

static void take_abandoned(void *argument, const struct open_pair *open, bool is_at_end UNUSED,
			   const struct pair_instance *unfinished)
{
	struct report *report = argument;
	if (!unfinished || !open->is_wanted || !belongs_in_report(report, unfinished))
		return;
	struct pair_stats *pair = find_stats(report, unfinished->type);
	struct pair_instance kept = keep_instance(pair, unfinished);
	if (!pair->unfinished++ || kept.duration > pair->longest_unfinished.duration)
		pair->longest_unfinished = kept;
	kept.open_pair = open;
	if (kept.duration >= pair->threshold && report->options->slowest)
		report_keep_slow(report, pair, &kept, NULL);
}

/*
 * Counts an instance that may be unfinished, and keeps the one that is likeliest to be stuck. A
 * thread whose exit event was merely lost has usually gone on, whereas a stuck thread is silent.
 */
static void take_maybe_unfinished(void *argument, const struct pair_instance *instance)
{
	struct report *report = argument;
	if (!belongs_in_report(report, instance))
		return;
	struct pair_stats *pair = find_stats(report, instance->type);
	if (!pair->maybe_unfinished++ ||
	    instance->thread->last_event_time <= pair->longest_silent.thread->last_event_time)
		pair->longest_silent = keep_instance(pair, instance);
}

void report_watch_unfinished(struct report *report, struct trace_state *state)
{
	state->pairs.on_abandoned = take_abandoned;
	state->on_maybe_unfinished = take_maybe_unfinished;
	state->pairs.argument = report;
}

static void search_earlier(struct report *report, struct query *query)
{
	struct trace_state *state = &report->earlier;
	int64_t window_begin = report->state.window_begin;
	uint64_t count = 0;
	bool is_wanted;
	for (const struct event *event; (event = query_next_any(query, &is_wanted));) {
		const struct open_pair *oldest = state->pairs.oldest;
		if (event->wall_time >= window_begin && (!oldest || oldest->time >= window_begin))
			return;
		if (event->wall_time < window_begin && ++count > EARLIER_EVENTS_MAX) {
			report->is_search_given_up = true;
			return;
		}
		trace_state_take(state, event, is_wanted);
	}
	trace_state_finish(state);
}

void report_find_earlier_unfinished(struct report *report, const struct query *query)
{
	if (report->state.window_begin == INT64_MAX || !report->state.infos.pair_count)
		return;
	struct query_options options = *query->options;
	options.begin = (struct time_bound){ 0 };
	report->earlier_reader = reader_reopen(query->reader);
	scoped(query_destroy) struct query from_start;
	query_init(&from_start, &options, report->earlier_reader);
	// This fails only if the trace has changed since the first reading.
	struct error *err = trace_state_init(&report->earlier, report->earlier_reader,
					     &report->options->custom_pairs,
					     report->options->keeps_mangling);
	if (!err) {
		trace_state_follow_query(&report->earlier, &from_start);
		report_watch_unfinished(report, &report->earlier);
		search_earlier(report, &from_start);
	}
	error_destroy(err);
}
