/*
 * Follows a trace's events in order, and says of each event which thread wrote it, which pair it
 * began or ended, and what the scheduler did. The report, the profiles and the Perfetto export are
 * built on it. Each recording among the traces has threads and scheduler states of its own.
 *
 * Pass each event to trace_state_take(), read the results from the last members of struct
 * trace_state, and call trace_state_finish() at the end. No history of events is kept. Times are
 * wall times, in nanoseconds since 1970.
 */
#pragma once

#include "analysis/common/losses.h"
#include "analysis/state/pair_filter.h"
#include "analysis/state/pairs.h"
#include "analysis/state/scheduler.h"

/*
 * A second reader, which seeks to the entries of the few unfinished pairs that a filter must judge.
 */
struct rereading {
	struct reader *reader;	   /* NULL until it is needed */
	const struct event *event; /* the reader's next event, or NULL */
};

struct trace_state {
	struct type_infos infos;
	struct recording_state *recordings; /* indexed like `infos.recordings` */
	size_t recording_count;
	/*
	 * For each task that several recordings may show, a struct covered_time with the intervals
	 * that have been counted already.
	 */
	struct map covered_times;
	struct pairs pairs;
	const struct custom_pairs *custom_pairs;
	struct query *query; /* the query that the events come from, or NULL */
	/*
	 * Judges custom and unfinished pairs. `filter.options` is NULL if the query has neither -p
	 * nor a filter.
	 */
	struct pair_filter filter;
	struct rereading rereading;
	/* The set of starts for which `pairs.gets_own_end` is true, once `has_looked_ahead`. */
	struct map starts_with_own_end;
	/*
	 * An optional callback for each selected pair that seems unfinished at the end, but may
	 * have ended unseen (OPEN_PAIR_MAYBE_UNFINISHED). It is passed `pairs.argument`.
	 */
	void (*on_maybe_unfinished)(void *argument, const struct pair_instance *instance);

	/* The time of --begin if it is after the first event, or else INT64_MAX. */
	int64_t window_begin;
	int64_t first;	      /* the first event's time, or `window_begin` if that is earlier */
	int64_t last;	      /* the end of the last recording, which trace_state_finish() sets */
	int64_t clock_offset; /* the first event's wall time less its time by the trace's clock */
	/*
	 * The time from which every CPU's events are present, if some streams begin late as in a
	 * snapshot. Otherwise INT64_MIN.
	 */
	int64_t whole_from;
	bool has_begun;		   /* whether any event has been taken */
	bool is_cut_short;	   /* whether the query's window ended before a recording did */
	bool filters_custom_pairs; /* whether there are custom pairs that `filter` must judge */
	bool has_looked_ahead;

	/*
	 * The type of the latest event. This and the members below describe that event, and are not
	 * updated for a loss.
	 */
	const struct type_info *info;
	struct thread *thread;		   /* the thread that wrote the event */
	bool is_running;		   /* whether the event shows that its thread is running */
	const struct pair_instance *ended; /* the instance that the event ended, or NULL */
	struct open_pair *begun;	   /* the pair that the event began, or NULL */
	/* What the event changed in the scheduler; valid unless `info->kind` is EVENT_KIND_NONE. */
	struct sched_change change;
};

/*
 * Prepares to follow the events of `reader`, and borrows the custom pairs. Fails only if a custom
 * pair does not fit the traces, as when they lack its start event. `state` must stay at its
 * address, and be destroyed even after a failure.
 */
struct error *trace_state_init(struct trace_state *state, const struct reader *reader,
			       const struct custom_pairs *custom_pairs, bool keeps_mangling);
/*
 * Declares that the events come from `query`. Its rules and -p then judge each custom or unfinished
 * pair as one event, so a filter can test the pair's duration and the fields of its start. Tasks'
 * times and unfinished pairs are also cut off at the end of the query's time window.
 */
void trace_state_follow_query(struct trace_state *state, struct query *query);
void trace_state_destroy(struct trace_state *state);

/* Returns the state of the recording that an event or a loss belongs to. */
struct recording_state *trace_state_recording(const struct trace_state *state,
					      const struct event *event);

/*
 * Handles a break in the events. `event` is a loss, a recording's first event, the first event
 * after some are missing from its stream (`event->gap`), or the first after a pause has begun or
 * ended. trace_state_take() calls this when it is needed.
 */
void trace_state_take_gap(struct trace_state *state, const struct event *event);
/* The part of trace_state_take() that filters custom pairs. Returns whether `event` is wanted. */
bool trace_state_filter_pair(struct trace_state *state, const struct event *event, bool is_wanted);

/*
 * Updates `state` with the next event or loss. `is_wanted` says whether the query selected the
 * event. Returns `is_wanted`, except at the end of a custom pair, where it returns whether the
 * query selects the pair as a whole.
 */
static inline bool trace_state_take(struct trace_state *state, const struct event *event,
				    bool is_wanted)
{
	if (__builtin_expect(!event->type, 0)) {
		trace_state_take_gap(state, event);
		return is_wanted;
	}
	const struct type_info *info = state->info = &state->infos.of_type[event->type_index];
	struct recording_state *recording = info->recording;
	if (__builtin_expect(event->gap || event->wall_time >= recording->period.until, 0))
		trace_state_take_gap(state, event);
	struct thread *thread = state->thread = thread_of_event(recording, event);
	recording->last = event->wall_time;
	thread->last_event_time = event->time;
	thread->events += is_wanted;
	if (info->is_sched_or_statedump) {
		state->is_running = false;
	} else {
		state->is_running = thread->is_traced = true;
		if (__builtin_expect(thread->task && thread->task->state != TASK_RUNNING, 0))
			state->is_running =
				scheduler_infer_running(recording, event, info, thread->task);
	}
	if (info->kind) {
		scheduler_take(recording, event, info, thread, &state->change);
		state->pairs.may_lack_events |= state->change.ran_on_absent_cpu;
	}
	state->ended = info->ends ? pairs_end(&state->pairs, event, info, thread, is_wanted) : NULL;
	state->begun = info->begins ? pairs_begin(&state->pairs, event, info, thread, is_wanted) :
				      NULL;
	return state->filters_custom_pairs ? trace_state_filter_pair(state, event, is_wanted) :
					     is_wanted;
}

/* Forgets the states of all tasks and CPUs. Call it when the reader has skipped ahead to `time`. */
void trace_state_skip(struct trace_state *state, int64_t time);
/*
 * Counts the tasks' times up to the end of each recording, and abandons the pairs that are still
 * open, which tells `pairs.on_abandoned` of them. Call it after the last event.
 */
void trace_state_finish(struct trace_state *state);

/*
 * Given a thread from another pass over the same traces, returns that thread in `state`, or NULL.
 */
struct thread *trace_state_counterpart(const struct trace_state *state,
				       const struct thread *thread);
