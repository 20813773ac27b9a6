/* Follows a trace's events in order, and says of each who wrote it and what it changed. */
#pragma once

#include "analysis/pairs.h"

struct story {
	struct meanings meanings;
	struct tasks tasks;
	struct pairs pairs;
	int64_t opens_at; /* the start of a window that its user has skipped to, if any */
	bool has_begun;
	struct phase phase; /* of the kernel's recording; it is over until the first event */
	int64_t first;
	int64_t last;
	int64_t clock_offset; /* of the first event's wall time from its time */

	/* Of the latest event, unless that was a loss. */
	const struct meaning *meaning;
	struct thread *thread;
	bool is_running;	      /* that thread, as the event shows */
	const struct instance *ended; /* or NULL */
	struct opening *begun;	      /* or NULL */
	struct turn turn;	      /* if it has a sense */
};

/* It must stay where it is, and be destroyed after a failure too. */
struct error *story_init(struct story *story, const struct reader *reader,
			 const struct chosen_pairs *chosen, bool keeps_mangling);
void story_destroy(struct story *story);

/* Whether a loss can have taken half of a pair, or a switch. */
bool loss_leaves_gap(const struct event *loss);
static inline int64_t loss_end(const struct event *loss)
{
	return (int64_t)((uint64_t)loss->wall_time + loss->loss_duration);
}

void story_take_break(struct story *story, const struct event *event);

static inline void story_take(struct story *story, const struct event *event, bool is_wanted)
{
	if (__builtin_expect(!event->type || event->gap || event->wall_time >= story->phase.until,
			     0)) {
		story_take_break(story, event);
		if (!event->type)
			return;
	}
	const struct meaning *meaning = story->meaning =
		&story->meanings.of_type[event->type_index];
	struct thread *thread = story->thread = tasks_writer(&story->tasks, event);
	story->last = event->wall_time;
	thread->latest = event->time;
	thread->events += is_wanted;
	thread->is_traced |= !meaning->is_schedulers;
	story->is_running = !meaning->is_schedulers &&
			    (!thread->task || thread->task->state == TASK_RUNNING ||
			     tasks_take_return(&story->tasks, event, meaning, thread->task));
	if (meaning->sense)
		tasks_take(&story->tasks, event, meaning, thread, &story->turn);
	story->ended = meaning->ends ? pairs_end(&story->pairs, event, meaning, thread, is_wanted) :
				       NULL;
	story->begun = meaning->begins ?
			       pairs_begin(&story->pairs, event, meaning, thread, is_wanted) :
			       NULL;
}

void story_finish(struct story *story);
