#include "analysis/state/scheduler.h"

/* The status of a sleeping task in lttng_statedump_process_state. */
enum { DUMPED_ASLEEP = 5 };

static bool task_is_in_scope(const struct recording_state *recording, const struct task *task)
{
	return !recording->is_scoped || task->is_traced ||
	       (task->thread && task->thread->is_traced);
}

/*
 * Adds the time in the task's present state to its total, and enters `state`. Returns false if
 * another recording had already counted most of that time.
 */
static bool enter_state(const struct recording_state *recording, struct task *task,
			enum task_state state, int64_t time)
{
	uint64_t length = time > task->since ? (uint64_t)time - task->since : 0, fresh = length;
	if (task->covered && length && task->state != TASK_UNKNOWN &&
	    task_is_in_scope(recording, task))
		fresh = covered_time_add(task->covered, task->since, time);
	task->spent[task->state] += fresh;
	task->state = state;
	task->since = time;
	task->was_asleep = task->is_sent_to_absent_cpu = false;
	task->wake_kinds = 0;
	return fresh >= length - length / 2;
}

/*
 * Marks a task as running, although no switch showed that. Its time since `since` becomes unknown.
 */
static void task_seen_running(const struct recording_state *recording, struct task *task,
			      int64_t time)
{
	if (task->state == TASK_WAITING && task->is_wait_presumed) {
		uint64_t sleep = MIN(task->presumed_sleep, task->spent[TASK_BLOCKED]);
		task->spent[TASK_BLOCKED] -= sleep;
		task->spent[TASK_UNKNOWN] += sleep;
	} else {
		task->missed_switch_ins += task->state != TASK_UNKNOWN;
	}
	task->state = TASK_UNKNOWN;
	enter_state(recording, task, TASK_RUNNING, time);
	task->has_ended = false;
}

bool scheduler_infer_running(struct recording_state *recording, const struct event *event,
			     const struct type_info *info, struct task *task)
{
	// For a moment after a switch, the kernel still writes events as the task that has left.
	const struct pair_type *pair = info->ends ? info->ends : info->begins;
	if (event->is_kernel && !(pair && pair->kind == PAIR_SYSCALL) &&
	    recording_state_cpu(recording, event->cpu)->previous == task)
		return false;
	task_seen_running(recording, task, event->wall_time);
	return true;
}

/* Returns whether the task has ended, so that its id now stands for a task outside the scope. */
static bool is_reused_outside_scope(const struct recording_state *recording,
				    const struct task *task)
{
	return task->has_ended && recording->is_scoped;
}

/* Returns the task that the fields `tid` and `comm` of an event describe, and updates its name. */
static struct task *name_task(struct recording_state *recording, const struct event *event,
			      const struct type_info *info, enum sched_field tid,
			      enum sched_field comm)
{
	struct task *task =
		recording_state_task(recording, sched_field_number(info, event, tid, 0));
	// A task that is woken or born is in the scope.
	task->has_ended &= info->kind == EVENT_KIND_SWITCH;
	if (!is_reused_outside_scope(recording, task))
		name_copy(task->comm, sizeof(task->comm), sched_field_text(info, event, comm));
	return task;
}

static void leave_cpu(struct recording_state *recording, struct task *task,
		      const struct cpu_state *cpu, int64_t state, int64_t time)
{
	// The switch to this task is not in the trace. If the recording lacks no switches, that one
	// came before the trace began.
	if (task->state != TASK_RUNNING)
		task_seen_running(recording, task,
				  recording->is_scoped ? time : MAX(task->since, cpu->since));
	task->has_ended = state & STATES_DEAD;
	task->is_in_container &= !task->has_ended;
	task->is_wait_presumed = false;
	if (task->has_ended && task->thread)
		task->thread->ended_at = time;
	task->is_exiting &= !task->has_ended;
	task->switches += enter_state(recording, task,
				      task->has_ended	    ? TASK_UNKNOWN :
				      state & STATES_ASLEEP ? TASK_BLOCKED :
							      TASK_WAITING,
				      time);
}

static void take_switch(struct recording_state *recording, const struct event *event,
			const struct type_info *info, struct thread *writer,
			struct sched_change *change)
{
	struct task *leaving = change->leaving =
		name_task(recording, event, info, SCHED_FIELD_TID, SCHED_FIELD_COMM);
	struct task *coming = change->coming =
		name_task(recording, event, info, SCHED_FIELD_NEXT_TID, SCHED_FIELD_NEXT_COMM);
	struct task *expected = change->cpu->task;
	if (event->tid > 0 && writer->task != leaving &&
	    !is_reused_outside_scope(recording, leaving))
		thread_link_task(writer, leaving);
	if (expected && expected != leaving) {
		recording->is_scoped = true;
		if (expected->state == TASK_RUNNING && expected->since == change->cpu->since)
			expected->state = TASK_UNKNOWN;
	}
	// A switch is recorded only if one of its tasks is in the scope. The idle task is in no
	// narrow scope, so the other task must be.
	leaving->is_traced |= !coming->tid;
	coming->is_traced |= !leaving->tid;
	if (!is_reused_outside_scope(recording, leaving))
		leave_cpu(recording, leaving, change->cpu, switch_state(info, event),
			  event->wall_time);
	if (!is_reused_outside_scope(recording, coming))
		enter_state(recording, coming, TASK_RUNNING, event->wall_time);
	change->earlier = expected == leaving ? change->cpu->previous : NULL;
	change->earlier_since = change->cpu->previous_since;
	change->cpu->previous_since = expected == leaving ? change->cpu->since : INT64_MIN;
	change->cpu->task = coming;
	change->cpu->previous = leaving;
	change->cpu->since = event->wall_time;
	change->cpu->interrupts = 0;
}

static void count_absence(struct recording_state *recording, int64_t cpu)
{
	map_put(&recording->absent_cpus, cpu,
		(void *)((uintptr_t)map_get(&recording->absent_cpus, cpu) + 1));
}

/* Returns whether a wake-up names a CPU that has shown no event. */
static bool note_absent_cpu(struct recording_state *recording, const struct event *event,
			    const struct type_info *info)
{
	// A sched_waking names only the task's last CPU, which may have no events because it is
	// idle or runs nothing in the scope.
	int64_t target = sched_field_number(info, event, SCHED_FIELD_TARGET_CPU, event->cpu);
	bool is_last_cpu = info->kind == EVENT_KIND_WAKING;
	if (!recording->has_switches || target == event->cpu ||
	    (is_last_cpu && recording->info->is_from_weft) || map_get(&recording->cpus, target))
		return false;
	if (!is_last_cpu || !recording->has_wakeup_targets)
		count_absence(recording, target);
	return true;
}

bool scheduler_lacks_a_cpu(const struct recording_state *recording)
{
	const struct map *absent = &recording->absent_cpus;
	for (size_t i = 0; i < absent->capacity; i++)
		if ((uintptr_t)absent->entries[i].value > 1 &&
		    !map_get(&recording->cpus, absent->entries[i].key))
			return true;
	return false;
}

static void begin_wait(const struct recording_state *recording, struct task *task, bool is_new,
		       int64_t time)
{
	uint64_t blocked = task->spent[TASK_BLOCKED];
	task->is_wait_presumed = task->state == TASK_UNKNOWN && !task->was_asleep && !is_new;
	if (!is_new)
		task->state = TASK_BLOCKED;
	enter_state(recording, task, TASK_WAITING, time);
	task->presumed_sleep = task->spent[TASK_BLOCKED] - blocked;
}

static void take_wake(struct recording_state *recording, const struct event *event,
		      const struct type_info *info, struct sched_change *change)
{
	struct task *task = name_task(recording, event, info, SCHED_FIELD_TID, SCHED_FIELD_COMM);
	task->is_traced = true;
	bool is_to_absent_cpu = note_absent_cpu(recording, event, info);
	unsigned kind = 1U << info->kind;
	// A task cannot be woken twice unless it has run in between.
	change->ran_on_absent_cpu = task->state == TASK_WAITING && task->wake_kinds & kind &&
				    (is_to_absent_cpu || task->is_sent_to_absent_cpu);
	if (change->ran_on_absent_cpu) {
		if (is_to_absent_cpu)
			count_absence(recording,
				      sched_field_number(info, event, SCHED_FIELD_TARGET_CPU,
							 event->cpu));
		task->missed_switch_ins++;
		task->ran_on_absent_cpu_until = event->wall_time;
		task->state = TASK_UNKNOWN;
		enter_state(recording, task, TASK_UNKNOWN, event->wall_time);
	}
	// A task that is about to sleep can be woken while it still runs.
	if (task->state == TASK_RUNNING)
		return;
	if (task->state != TASK_WAITING)
		begin_wait(recording, task, info->kind == EVENT_KIND_WAKEUP_NEW, event->wall_time);
	task->wake_kinds |= kind;
	task->is_sent_to_absent_cpu |= is_to_absent_cpu;
}

static void take_fork_or_statedump(struct recording_state *recording, const struct event *event,
				   const struct type_info *info, const struct thread *writer)
{
	struct task *task = name_task(recording, event, info, SCHED_FIELD_TID, SCHED_FIELD_COMM);
	task->pid = sched_field_number(info, event, SCHED_FIELD_PID, -1);
	// The times so far belong to an earlier task with this id, which was outside the scope.
	if (info->kind == EVENT_KIND_FORK && recording->is_scoped && !task->is_traced)
		task_reset_times(task);
	task->is_traced |= info->kind == EVENT_KIND_STATEDUMP || thread_has_states(writer);
	recording->is_scoped |= info->kind == EVENT_KIND_STATEDUMP;
	task->is_in_container &= info->kind != EVENT_KIND_FORK;
	task->is_exiting &= info->kind != EVENT_KIND_FORK;
	task->was_asleep = info->kind == EVENT_KIND_STATEDUMP && task->state == TASK_UNKNOWN &&
			   sched_field_number(info, event, SCHED_FIELD_STATE, 0) == DUMPED_ASLEEP;
	task->state = info->kind == EVENT_KIND_FORK ? TASK_UNKNOWN : task->state;
	task->since = info->kind == EVENT_KIND_FORK ? event->wall_time : task->since;
}

static void take_exit(struct recording_state *recording, const struct event *event,
		      const struct type_info *info, struct thread *writer)
{
	struct task *task =
		recording->has_switches ?
			recording_state_task(recording,
					     sched_field_number(info, event, SCHED_FIELD_TID, 0)) :
			NULL;
	// This is the last chance to link a container's thread, which may never have left its CPU.
	if (task && writer->pid_ns && writer->tid > 0)
		thread_link_task(writer, task);
	if (task)
		task->is_exiting = true;
	if (writer->tid > 0)
		writer->ended_at = event->wall_time;
}

static enum wake_source softirq_source(int64_t vector)
{
	// The kernel's order: HI, TIMER, NET_TX, NET_RX, BLOCK, IRQ_POLL, TASKLET, SCHED, HRTIMER.
	static const enum wake_source sources[] = { WAKE_INTERRUPT, WAKE_TIMER,	    WAKE_NETWORK,
						    WAKE_NETWORK,   WAKE_DISK,	    WAKE_INTERRUPT,
						    WAKE_INTERRUPT, WAKE_INTERRUPT, WAKE_TIMER };
	return (uint64_t)vector < COUNT_OF(sources) ? sources[vector] : WAKE_INTERRUPT;
}

static void take_interrupt(struct cpu_state *cpu, const struct event *event,
			   const struct type_info *info)
{
	if (cpu->interrupts++ >= INTERRUPT_DEPTH_MAX)
		return;
	struct interrupt *interrupt = &cpu->nested[cpu->interrupts - 1];
	name_copy(interrupt->name, sizeof(interrupt->name),
		  sched_field_text(info, event, SCHED_FIELD_COMM));
	interrupt->source =
		info->sched_fields[SCHED_FIELD_VECTOR] >= 0 ?
			softirq_source(sched_field_number(info, event, SCHED_FIELD_VECTOR, -1)) :
		strcmp(interrupt->name, "timer") == 0 ? WAKE_TIMER :
							info->interrupt;
}

void scheduler_take(struct recording_state *recording, const struct event *event,
		    const struct type_info *info, struct thread *writer, struct sched_change *ret)
{
	*ret = (struct sched_change){ .cpu = recording_state_cpu(recording, event->cpu) };
	switch (info->kind) {
	case EVENT_KIND_SWITCH:
		take_switch(recording, event, info, writer, ret);
		break;
	case EVENT_KIND_WAKING:
	case EVENT_KIND_WAKEUP:
	case EVENT_KIND_WAKEUP_NEW:
		take_wake(recording, event, info, ret);
		break;
	case EVENT_KIND_FORK:
	case EVENT_KIND_STATEDUMP:
		take_fork_or_statedump(recording, event, info, writer);
		break;
	case EVENT_KIND_EXIT:
		take_exit(recording, event, info, writer);
		break;
	case EVENT_KIND_EXEC:
	case EVENT_KIND_EXIT_GROUP_CALL:
	case EVENT_KIND_EXIT_CALL:
		if (writer->tid > 0)
			writer->ended_at = event->wall_time;
		if (writer->pid > 0 && info->kind != EVENT_KIND_EXIT_CALL)
			thread_note_process_end(recording, writer, info->kind == EVENT_KIND_EXEC,
						event->wall_time);
		break;
	case EVENT_KIND_INTERRUPT_ENTRY:
		take_interrupt(ret->cpu, event, info);
		break;
	case EVENT_KIND_INTERRUPT_EXIT:
		ret->cpu->interrupts -= ret->cpu->interrupts > 0;
		break;
	default:
		break;
	}
}

void scheduler_forget(struct recording_state *recording, int64_t time)
{
	recording->start = time;
	map_for_each (struct task, task, &recording->tasks) {
		task->state = TASK_UNKNOWN;
		task->since = time;
		task->is_in_container = task->was_asleep = false;
	}
	map_for_each (struct cpu_state, cpu, &recording->cpus)
		*cpu = (struct cpu_state){ .since = time };
}

void scheduler_account_until(struct recording_state *recording, int64_t time)
{
	map_for_each (struct task, task, &recording->tasks) {
		// The state dump showed the task asleep and it never ran, so it has slept
		// throughout.
		if (task->was_asleep && recording->has_switches)
			task->state = TASK_BLOCKED;
		// An exiting task's last switch may be missing, but the task cannot have run for
		// long after the last event.
		enter_state(recording, task, task->state,
			    task->is_exiting && task->state == TASK_RUNNING ?
				    MIN(time, recording->last) :
				    time);
	}
}
