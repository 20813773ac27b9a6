#pragma once

#include "analysis/state/recording_state.h"

static inline uint32_t normalise_pid_ns(uint32_t pid_ns)
{
	return pid_ns == INITIAL_PID_NS ? 0 : pid_ns;
}

struct thread *thread_of_event_slow(struct recording_state *recording, const struct event *event);

static inline struct thread *thread_of_event(struct recording_state *recording,
					     const struct event *event)
{
	struct thread *thread = recording->recent[(uint64_t)event->tid % RECENT_THREADS];
	return thread && thread->tid == event->tid && thread->event_pid_ns == event->pid_ns &&
			       thread->pid == event->pid ?
		       thread :
		       thread_of_event_slow(recording, event);
}

void thread_link_task(struct thread *thread, struct task *task);

void threads_finish(struct recording_state *recording);

/* The thread with the same ids in another recording or another reading, or NULL. */
struct thread *thread_counterpart(const struct recording_state *recording,
				  const struct thread *thread);

/* The first thread of its process, or NULL if the recording does not have that. */
const struct thread *thread_leader(const struct thread *thread);

/* These compare threads of any recordings. */
static inline bool threads_share_process(const struct thread *a, const struct thread *b)
{
	return a->pid == b->pid && a->pid_ns == b->pid_ns &&
	       a->recording->info->boot == b->recording->info->boot;
}

static inline bool threads_are_same(const struct thread *a, const struct thread *b)
{
	return a == b || (a->tid == b->tid && threads_share_process(a, b));
}

/* When a process last did each, or INT64_MIN if no event showed that. */
struct process_ends {
	int64_t exec;
	int64_t exit;
};

void thread_note_process_end(struct recording_state *recording, const struct thread *thread,
			     bool is_exec, int64_t time);
struct process_ends thread_process_ends(const struct thread *thread);

/* An event with no type, by which the reader can look the thread up. */
struct event thread_as_event(const struct thread *thread);

/* Whether the recording has all that the scheduler did with it. */
bool thread_has_states(const struct thread *thread);

/* Its latest names, which may be empty. They hold for as long as it does. */
const char *thread_latest_name(const struct thread *thread);

const char *thread_process_name(const struct thread *thread);

/* "worker[1200/1204]", safe for a terminal and for the caller to free. */
char *thread_title(const struct thread *thread);

char *task_title(const struct task *task);
