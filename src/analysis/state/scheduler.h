/*
 * Follows the scheduler's events, to know what each CPU is running and how long each task was
 * running, waiting for a CPU, or blocked. Where a context switch is missing, the time that it would
 * have ended counts as TASK_UNKNOWN or not at all. Times are wall times.
 */
#pragma once

#include "analysis/state/threads.h"

/* What one of the scheduler's events changed. */
struct sched_change {
	/* The task that a switch took off the CPU; NULL for any other event. */
	struct task *leaving;
	struct task *coming;   /* the task that a switch put on the CPU; NULL for any other event */
	struct cpu_state *cpu; /* the CPU of the event */
	/* The task that ran before `leaving`, or NULL if no switch showed that. */
	struct task *earlier;
	int64_t earlier_since; /* when `earlier` got the CPU */
	/*
	 * The event is a second wake-up of a task that seemed to be waiting still. So the task has
	 * run in between, on a CPU whose events are not in the trace.
	 */
	bool ran_on_absent_cpu;
};

/*
 * Applies an event whose `info->kind` is not EVENT_KIND_NONE to the states of the tasks and CPUs,
 * and describes the change in `ret`. `writer` is the thread that wrote the event.
 */
void scheduler_take(struct recording_state *recording, const struct event *event,
		    const struct type_info *info, struct thread *writer, struct sched_change *ret);

/*
 * Handles an ordinary event from a task that is not known to be running, as when the switch to it
 * is missing. Returns whether the event shows that the task is running, and if so marks it as
 * running.
 */
bool scheduler_infer_running(struct recording_state *recording, const struct event *event,
			     const struct type_info *info, struct task *task);

/* Makes the states of all tasks and CPUs unknown from `time`. Call it after a gap in the trace. */
void scheduler_forget(struct recording_state *recording, int64_t time);

/* Brings each task's `spent` up to date, by adding the time in its present state until `time`. */
void scheduler_account_until(struct recording_state *recording, int64_t time);

/*
 * Returns whether the recording seems to leave out a CPU, because tasks were woken more than once
 * onto a CPU that has no events.
 */
bool scheduler_lacks_a_cpu(const struct recording_state *recording);
