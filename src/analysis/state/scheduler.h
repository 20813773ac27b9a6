#pragma once

#include "analysis/state/threads.h"

/* What a scheduler's event changed. */
struct sched_change {
	struct task *leaving;
	struct task *coming;
	struct cpu_state *cpu;
	struct task *earlier; /* had the CPU before leaving did; NULL if no switch showed that */
	int64_t earlier_since;
	bool ran_on_absent_cpu; /* the task that is woken, on a CPU that is not in the trace */
};

/* For an event that has a sense. */
void scheduler_take(struct recording_state *recording, const struct event *event,
		    const struct type_info *info, struct thread *writer, struct sched_change *ret);

/* For an event of a task that is not known to be running. Gives whether it shows that it is. */
bool scheduler_infer_running(struct recording_state *recording, const struct event *event,
			     const struct type_info *info, struct task *task);

/* After a gap in the trace, in which anything may have happened. */
void scheduler_forget(struct recording_state *recording, int64_t time);

/* Counts the states that tasks are in, up to a time. */
void scheduler_account_until(struct recording_state *recording, int64_t time);

/* Whether tasks were woken, more than once, onto a CPU of which the recording has no event. */
bool scheduler_lacks_a_cpu(const struct recording_state *recording);
