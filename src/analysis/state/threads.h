/*
 * Works out which thread wrote each event, which of the scheduler's tasks that thread is, and what
 * to call it. recording_state.h explains how threads and tasks differ.
 */
#pragma once

#include "analysis/state/recording_state.h"

/*
 * Returns `pid_ns`, or 0 if it is the machine's own PID namespace. Events state that namespace
 * either as 0 or by its number.
 */
static inline uint32_t normalise_pid_ns(uint32_t pid_ns)
{
	return pid_ns == INITIAL_PID_NS ? 0 : pid_ns;
}

/* Does the work of thread_of_event() when the thread is not in the cache of recent threads. */
struct thread *thread_of_event_slow(struct recording_state *recording, const struct event *event);

/*
 * Returns the thread that wrote `event`, adding it if it is new. An event without a thread id
 * belongs to its CPU's running task if that is known, and otherwise to a thread whose `tid` is -1.
 */
static inline struct thread *thread_of_event(struct recording_state *recording,
					     const struct event *event)
{
	struct thread *thread = recording->recent[(uint64_t)event->tid % RECENT_THREADS];
	return thread && thread->tid == event->tid && thread->event_pid_ns == event->pid_ns &&
			       thread->pid == event->pid ?
		       thread :
		       thread_of_event_slow(recording, event);
}

/*
 * Records that `thread` and `task` are the same, and breaks their earlier links. If a container has
 * reused the thread's id, `task` takes over the times of the task that had the id before.
 */
void thread_link_task(struct thread *thread, struct task *task);

/*
 * Gives every task a thread, and fills in the process ids that events lacked. Call it once the
 * recording has been read.
 */
void threads_finish(struct recording_state *recording);

/*
 * Returns the thread of `recording` that has the same ids as `thread`, or NULL. `thread` may come
 * from another recording, or from another pass over the same one.
 */
struct thread *thread_counterpart(const struct recording_state *recording,
				  const struct thread *thread);

/* Returns the main thread of the process of `thread`, or NULL if the recording has not shown it. */
const struct thread *thread_leader(const struct thread *thread);

/* Returns whether two threads, which may be of different recordings, are in the same process. */
static inline bool threads_share_process(const struct thread *a, const struct thread *b)
{
	return a->pid == b->pid && a->pid_ns == b->pid_ns &&
	       a->recording->info->boot == b->recording->info->boot;
}

/* Returns whether two structs, which may be of different recordings, stand for the same thread. */
static inline bool threads_are_same(const struct thread *a, const struct thread *b)
{
	return a == b || (a->tid == b->tid && threads_share_process(a, b));
}

/*
 * The wall times at which a process last called exec and last exited, each INT64_MIN if no event
 * showed it. Either one ends all that the process's threads were doing.
 */
struct process_ends {
	int64_t exec;
	int64_t exit;
};

/* Records that the process of `thread` called exec, or else exited, at the wall time `time`. */
void thread_note_process_end(struct recording_state *recording, const struct thread *thread,
			     bool is_exec, int64_t time);
struct process_ends thread_process_ends(const struct thread *thread);

/*
 * Returns an event without a type that has the ids of `thread`, for functions such as
 * reader_thread_name() that find a thread by an event.
 */
struct event thread_as_event(const struct thread *thread);

/*
 * Returns whether the thread was in the scope of the recording's context switches, so that its
 * times running, waiting and blocked are known.
 */
bool thread_has_states(const struct thread *thread);

/* Returns the thread's latest name, which may be empty. It is valid as long as the thread is. */
const char *thread_latest_name(const struct thread *thread);

/*
 * Returns the latest name of the thread's process, which may be empty. It is valid as long as the
 * thread is.
 */
const char *thread_process_name(const struct thread *thread);

/*
 * Returns a title such as "worker[1200/1204]", which is safe for a terminal. The caller frees it.
 */
char *thread_title(const struct thread *thread);

/*
 * Returns the thread_title() of the task's thread. For a task without a thread, it makes such a
 * title from the machine's ids. The caller frees it.
 */
char *task_title(const struct task *task);
