/*
 * Follows a trace's events in order, and says of each who wrote it and what it changed. Each
 * recording has threads and scheduler states of its own.
 */
#pragma once

#include "analysis/state/pair_filter.h"
#include "analysis/state/pairs.h"

/* A second reading, which goes straight to the entries of the few pairs that are unfinished. */
struct rereading {
	struct reader *reader;	   /* NULL until it is needed */
	const struct event *event; /* the next one, or NULL */
};

struct story {
	struct meanings meanings;
	struct tasks *recordings; /* the tasks of each */
	size_t recording_count;
	struct map covered_times; /* of the tasks that several recordings may follow */
	struct pairs pairs;
	const struct chosen_pairs *chosen;
	struct query *query;	   /* or NULL */
	struct pair_filter filter; /* its options are NULL if it is not needed */
	struct rereading rereading;
	struct map self_ended; /* see ends_by_itself() */
	/* May be NULL. It is told of each wanted pair whose fate is FATE_MAYBE_UNFINISHED. */
	void (*on_maybe_unfinished)(void *argument, const struct instance *instance);

	int64_t opens_at; /* the start of a window that its user has skipped to, if any */
	int64_t first;
	int64_t last;	      /* story_finish() sets it to the end of the last recording */
	int64_t clock_offset; /* of the first event's wall time from its time */
	int64_t whole_from;   /* the latest edge of a snapshot, or INT64_MIN */
	bool has_begun;
	bool is_cut_short; /* by the end of the query's window */
	bool filters_chosen;
	bool has_looked_ahead;

	/* Of the latest event, unless that was a loss. */
	const struct meaning *meaning;
	struct thread *thread;
	bool is_running;	      /* that thread, as the event shows */
	const struct instance *ended; /* or NULL */
	struct opening *begun;	      /* or NULL */
	struct turn turn;	      /* if it has a sense */
};

/* It must stay where it is, and be destroyed after a failure too. The pairs are borrowed. */
struct error *story_init(struct story *story, const struct reader *reader,
			 const struct chosen_pairs *chosen, bool keeps_mangling);
/* Says that the events come from this query, whose window and rules then apply to pairs too. */
void story_follow_query(struct story *story, struct query *query);
void story_destroy(struct story *story);

/* Whether a loss can have taken half of a pair, or a switch. */
bool loss_leaves_gap(const struct event *loss);
static inline int64_t loss_end(const struct event *loss)
{
	return (int64_t)((uint64_t)loss->wall_time + loss->loss_duration);
}

/* Returns the tasks of the recording that an event or a loss belongs to. */
struct tasks *story_tasks(const struct story *story, const struct event *event);

/* Takes a loss. story_take() also calls it at a gap or a pause. */
void story_take_break(struct story *story, const struct event *event);
/* For story_take(). */
bool story_filter_pair(struct story *story, const struct event *event, bool is_wanted);

/* Returns whether the event is wanted. The end of a chosen pair is, if the pair as a whole is. */
static inline bool story_take(struct story *story, const struct event *event, bool is_wanted)
{
	if (__builtin_expect(!event->type, 0)) {
		story_take_break(story, event);
		return is_wanted;
	}
	const struct meaning *meaning = story->meaning =
		&story->meanings.of_type[event->type_index];
	struct tasks *tasks = meaning->tasks;
	if (__builtin_expect(event->gap || event->wall_time >= tasks->phase.until, 0))
		story_take_break(story, event);
	struct thread *thread = story->thread = tasks_writer(tasks, event);
	tasks->last = event->wall_time;
	thread->latest = event->time;
	thread->events += is_wanted;
	if (meaning->is_schedulers) {
		story->is_running = false;
	} else {
		story->is_running = thread->is_traced = true;
		if (__builtin_expect(thread->task && thread->task->state != TASK_RUNNING, 0))
			story->is_running = tasks_take_return(tasks, event, meaning, thread->task);
	}
	if (meaning->sense) {
		tasks_take(tasks, event, meaning, thread, &story->turn);
		story->pairs.may_lack_halves |= story->turn.has_run_elsewhere;
	}
	story->ended = meaning->ends ? pairs_end(&story->pairs, event, meaning, thread, is_wanted) :
				       NULL;
	story->begun = meaning->begins ?
			       pairs_begin(&story->pairs, event, meaning, thread, is_wanted) :
			       NULL;
	return story->filters_chosen ? story_filter_pair(story, event, is_wanted) : is_wanted;
}

/* Forgets all states, since the reader has skipped to a time. */
void story_skip(struct story *story, int64_t time);
/* Counts the states up to the end of each recording, and gives up the pairs that are open. */
void story_finish(struct story *story);

/* Returns the same thread of the same recording in another story, or NULL. */
struct thread *story_twin(const struct story *story, const struct thread *thread);
