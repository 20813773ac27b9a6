/*
 * Follows a trace's events in order, and says of each who wrote it and what it changed. Each
 * recording has threads and scheduler states of its own.
 */
#pragma once

#include "analysis/common/losses.h"
#include "analysis/state/pair_filter.h"
#include "analysis/state/pairs.h"
#include "analysis/state/scheduler.h"

/* A second reading, which goes straight to the entries of the few pairs that are unfinished. */
struct rereading {
	struct reader *reader;	   /* NULL until it is needed */
	const struct event *event; /* the next one, or NULL */
};

struct trace_state {
	struct type_infos infos;
	struct recording_state *recordings; /* the tasks of each */
	size_t recording_count;
	struct map covered_times; /* of the tasks that several recordings may follow */
	struct pairs pairs;
	const struct chosen_pairs *chosen;
	struct query *query;	   /* or NULL */
	struct pair_filter filter; /* its options are NULL if it is not needed */
	struct rereading rereading;
	struct map starts_with_own_end; /* see gets_own_end() */
	/* May be NULL. It is told of each wanted pair whose fate is OPEN_PAIR_MAYBE_UNFINISHED. */
	void (*on_maybe_unfinished)(void *argument, const struct pair_instance *instance);

	int64_t window_begin; /* the start of a window that its user has skipped to, if any */
	int64_t first;
	int64_t last;	      /* trace_state_finish() sets it to the end of the last recording */
	int64_t clock_offset; /* of the first event's wall time from its time */
	int64_t whole_from;   /* the latest edge of a snapshot, or INT64_MIN */
	bool has_begun;
	bool is_cut_short; /* by the end of the query's window */
	bool filters_custom_pairs;
	bool has_looked_ahead;

	/* Of the latest event, unless that was a loss. */
	const struct type_info *info;
	struct thread *thread;
	bool is_running;		   /* that thread, as the event shows */
	const struct pair_instance *ended; /* or NULL */
	struct open_pair *begun;	   /* or NULL */
	struct sched_change change;	   /* if it has a sense */
};

/* It must stay where it is, and be destroyed after a failure too. The pairs are borrowed. */
struct error *trace_state_init(struct trace_state *state, const struct reader *reader,
			       const struct chosen_pairs *chosen, bool keeps_mangling);
/* Says that the events come from this query, whose window and rules then apply to pairs too. */
void trace_state_follow_query(struct trace_state *state, struct query *query);
void trace_state_destroy(struct trace_state *state);

/* Returns the tasks of the recording that an event or a loss belongs to. */
struct recording_state *trace_state_recording(const struct trace_state *state,
					      const struct event *event);

/* Takes a loss. trace_state_take() also calls it at a gap or a pause. */
void trace_state_take_gap(struct trace_state *state, const struct event *event);
/* For trace_state_take(). */
bool trace_state_filter_pair(struct trace_state *state, const struct event *event, bool is_wanted);

/* Returns whether the event is wanted. The end of a chosen pair is, if the pair as a whole is. */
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

/* Forgets all states, since the reader has skipped to a time. */
void trace_state_skip(struct trace_state *state, int64_t time);
/* Counts the states up to the end of each recording, and gives up the pairs that are open. */
void trace_state_finish(struct trace_state *state);

/* Returns the same thread of the same recording in another story, or NULL. */
struct thread *trace_state_counterpart(const struct trace_state *state,
				       const struct thread *thread);
