#include "analysis/state/tasks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/state/covered_time.h"
#include "base/escape.h"
#include "base/units.h"
#include "ctf/common/format.h"

/* The status of a sleeping task in lttng_statedump_process_state. */
enum { DUMPED_ASLEEP = 5 };

static void thread_destroy(void *thread)
{
	free(((struct thread *)thread)->nesting);
	free(((struct thread *)thread)->user_data);
	free(thread);
}

void recording_state_init(struct recording_state *recording, struct type_infos *infos,
			  const struct recording_info *recording_info)
{
	*recording = (struct recording_state){ infos->reader, recording_info,
					       .is_scoped = recording_info->is_wefts,
					       .period.until = INT64_MIN };
	size_t count;
	const struct event_type *const *types = reader_types(infos->reader, &count);
	// Weft declares an event only when it occurs, and no device may have interrupted.
	bool has_timers = false, has_softirqs = false, has_handlers = recording_info->is_wefts;
	for (size_t i = 0; i < count; i++) {
		if (infos->recordings.of_type[i] != recording_info->index)
			continue;
		struct type_info *info = &infos->of_type[i];
		info->recording = recording;
		recording->has_switches |= info->kind == EVENT_KIND_SWITCH;
		recording->has_wakeups |= info->kind == EVENT_KIND_WAKING ||
					  info->kind == EVENT_KIND_WAKEUP;
		recording->has_wakeup_targets |= info->kind == EVENT_KIND_WAKEUP;
		recording->shows_deaths |= info->kind == EVENT_KIND_SWITCH ||
					   info->kind == EVENT_KIND_EXIT;
		if (info->kind != EVENT_KIND_INTERRUPT_ENTRY)
			continue;
		has_timers |= info->interrupt == WAKE_TIMER &&
			      !text_has_prefix(types[i]->name, "timer_expire");
		has_softirqs |= info->sched_fields[SCHED_FIELD_VECTOR] >= 0;
		has_handlers |= info->sched_fields[SCHED_FIELD_COMM] >= 0;
	}
	recording->has_interrupts = has_timers && has_softirqs && has_handlers;
}

void recording_state_destroy(struct recording_state *recording)
{
	map_destroy(&recording->ended_processes, free);
	map_destroy(&recording->absent_cpus, NULL);
	map_destroy(&recording->threads, thread_destroy);
	map_destroy(&recording->tasks, free);
	map_destroy(&recording->cpus, free);
}

static void set_name(char *name, size_t size, struct value text)
{
	size_t length = MIN(text.count, size - 1);
	memcpy(name, text.data, length);
	name[length] = '\0';
}

static struct covered_time *find_covered_time(const struct recording_state *recording, int64_t tid)
{
	uint64_t key = (uint64_t)recording->info->boot << 32 | (uint32_t)tid;
	struct covered_time *covered = map_get(recording->covered_times, key);
	if (!covered)
		map_put(recording->covered_times, key, covered = xcalloc(1, sizeof(*covered)));
	return covered;
}

static struct task *find_task(struct recording_state *recording, int64_t tid)
{
	struct task *task = map_get(&recording->tasks, tid);
	if (!task) {
		map_put(&recording->tasks, tid, task = xcalloc(1, sizeof(*task)));
		*task = (struct task){ .tid = tid,
				       .pid = -1,
				       .since = recording->start,
				       .ran_on_absent_cpu_until = INT64_MIN };
		task->covered =
			recording->covered_times && tid ? find_covered_time(recording, tid) : NULL;
	}
	return task;
}

static struct cpu_state *find_cpu(struct recording_state *recording, int64_t number)
{
	struct cpu_state *cpu = map_get(&recording->cpus, number);
	if (!cpu) {
		map_put(&recording->cpus, number, cpu = xcalloc(1, sizeof(*cpu)));
		cpu->since = recording->start;
	}
	return cpu;
}

static void forget_times(struct task *task)
{
	memset(task->spent, 0, sizeof(task->spent));
	task->switches = task->unseen_returns = 0;
}

/* The earlier task has ended, although the heir's first events may have been taken for its. */
static void transfer_times(struct task *successor, struct task *earlier)
{
	for (int state = 0; state < TASK_STATES; state++)
		successor->spent[state] += earlier->spent[state];
	successor->switches += earlier->switches;
	successor->unseen_returns += earlier->unseen_returns;
	forget_times(earlier);
	earlier->state = TASK_UNKNOWN;
	earlier->has_ended = true;
	earlier->is_traced = false;
}

static void thread_link_task(struct thread *thread, struct task *task)
{
	struct task *earlier = thread->task;
	if (earlier && earlier->thread == thread) {
		earlier->thread = NULL;
		// A container has given the thread's id out again.
		if (thread->pid_ns && earlier != task)
			transfer_times(task, earlier);
	}
	if (task->thread)
		task->thread->task = NULL;
	thread->task = task;
	task->thread = thread;
	task->is_in_container = thread->pid_ns;
}

/* Without its own id, a thread stands for all of its process. */
static uint64_t thread_key(uint32_t pid_ns, int64_t pid, int64_t tid)
{
	return (uint64_t)pid_ns << 32 | (tid < 0 ? ~((uint32_t)pid + 1) : (uint32_t)tid);
}

struct thread *thread_counterpart(const struct recording_state *recording,
				  const struct thread *thread)
{
	return map_get(&recording->threads, thread_key(thread->pid_ns, thread->pid, thread->tid));
}

const struct thread *thread_leader(const struct thread *thread)
{
	return thread->pid > 0 ? map_get(&thread->recording->threads,
					 thread_key(thread->pid_ns, thread->pid, thread->pid)) :
				 NULL;
}

static struct thread *find_thread(struct recording_state *recording, uint32_t pid_ns, int64_t pid,
				  int64_t tid)
{
	uint64_t key = thread_key(pid_ns, pid, tid);
	struct thread *thread = map_get(&recording->threads, key);
	if (thread)
		return thread;
	map_put(&recording->threads, key, thread = xcalloc(1, sizeof(*thread)));
	*thread = (struct thread){ tid,	      pid,
				   pid_ns,    INITIAL_PID_NS,
				   recording, .ended_at = INT64_MIN };
	if (!pid_ns && tid > 0 && recording->has_switches && !find_task(recording, tid)->thread)
		thread_link_task(thread, find_task(recording, tid));
	return thread;
}

static struct thread *thread_of(struct recording_state *recording, struct task *task)
{
	return task->thread ? task->thread : find_thread(recording, 0, task->pid, task->tid);
}

static void read_procname(struct thread *thread, const struct event *event)
{
	for (size_t i = 0; i < event->context->field_count; i++)
		if (event->context->fields[i].type.shape != SHAPE_NUMBER &&
		    strcmp(event->context->fields[i].name, "procname") == 0)
			set_name(thread->procname, sizeof(thread->procname),
				 event->context_values[i]);
}

struct thread *thread_of_event_slow(struct recording_state *recording, const struct event *event)
{
	if (event->tid < 0 && recording->has_switches) {
		struct task *running = find_cpu(recording, event->cpu)->task;
		if (running)
			return thread_of(recording, running);
	}
	// Once it is reaped, a container's thread writes its last events under the machine's ids.
	struct task *task =
		normalise_pid_ns(event->pid_ns) ? NULL : map_get(&recording->tasks, event->tid);
	if (task && task->is_in_container && task->thread)
		return task->thread;
	struct thread *thread =
		find_thread(recording, normalise_pid_ns(event->pid_ns), event->pid, event->tid);
	if (event->tid < 0)
		return thread;
	thread->pid = event->pid < 0 ? thread->pid : event->pid;
	thread->event_pid_ns = event->pid_ns;
	thread->schema = thread->schema ? thread->schema : event->schema;
	if (!*thread->procname)
		read_procname(thread, event);
	return recording->recent[event->tid % RECENT_THREADS] = thread;
}

static bool task_is_in_scope(const struct recording_state *recording, const struct task *task)
{
	return !recording->is_scoped || task->is_traced ||
	       (task->thread && task->thread->is_traced);
}

/* Returns false if another recording has already counted the state that the task leaves. */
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

static void task_seen_running(const struct recording_state *recording, struct task *task,
			      int64_t time)
{
	if (task->state == TASK_WAITING && task->is_wait_presumed) {
		uint64_t sleep = MIN(task->presumed_sleep, task->spent[TASK_BLOCKED]);
		task->spent[TASK_BLOCKED] -= sleep;
		task->spent[TASK_UNKNOWN] += sleep;
	} else {
		task->unseen_returns += task->state != TASK_UNKNOWN;
	}
	task->state = TASK_UNKNOWN;
	enter_state(recording, task, TASK_RUNNING, time);
	task->has_ended = false;
}

bool scheduler_infer_running(struct recording_state *recording, const struct event *event,
			     const struct type_info *info, struct task *task)
{
	// The kernel goes on for a moment as the task that it has switched from.
	const struct pair_type *pair = info->ends ? info->ends : info->begins;
	if (event->is_kernel && !(pair && pair->kind == PAIR_SYSCALL) &&
	    find_cpu(recording, event->cpu)->previous == task)
		return false;
	task_seen_running(recording, task, event->wall_time);
	return true;
}

/* Its id has gone to a task outside the scope. */
static bool is_reused_outside_scope(const struct recording_state *recording,
				    const struct task *task)
{
	return task->has_ended && recording->is_scoped;
}

static struct task *name_task(struct recording_state *recording, const struct event *event,
			      const struct type_info *info, enum sched_field tid,
			      enum sched_field comm)
{
	struct task *task = find_task(recording, sched_field_number(info, event, tid, 0));
	// A task that is woken or born is in the scope.
	task->has_ended &= info->kind == EVENT_KIND_SWITCH;
	if (!is_reused_outside_scope(recording, task))
		set_name(task->comm, sizeof(task->comm), sched_field_text(info, event, comm));
	return task;
}

static void leave_cpu(struct recording_state *recording, struct task *task,
		      const struct cpu_state *cpu, int64_t state, int64_t time)
{
	// It came on unseen: where no switch is missing, before the trace began.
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
	// An idle CPU is in no narrow scope, so the other task must be.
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
	// A sched_waking has only the task's last CPU, which may be idle or out of a narrow scope.
	int64_t target = sched_field_number(info, event, SCHED_FIELD_TARGET_CPU, event->cpu);
	bool is_last_cpu = info->kind == EVENT_KIND_WAKING;
	if (!recording->has_switches || target == event->cpu ||
	    (is_last_cpu && recording->info->is_wefts) || map_get(&recording->cpus, target))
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
		task->unseen_returns++;
		task->ran_on_absent_cpu_until = event->wall_time;
		task->state = TASK_UNKNOWN;
		enter_state(recording, task, TASK_UNKNOWN, event->wall_time);
	}
	// One that is about to sleep can be woken while it still runs.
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
	// What was seen of an earlier task of this id outside the scope is not its own.
	if (info->kind == EVENT_KIND_FORK && recording->is_scoped && !task->is_traced)
		forget_times(task);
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
			find_task(recording, sched_field_number(info, event, SCHED_FIELD_TID, 0)) :
			NULL;
	// The last chance to join a container's thread, which may never have left its CPU.
	if (task && writer->pid_ns && writer->tid > 0)
		thread_link_task(writer, task);
	if (task)
		task->is_exiting = true;
	if (writer->tid > 0)
		writer->ended_at = event->wall_time;
}

static const struct process_ends no_ends = { INT64_MIN, INT64_MIN };

static void end_process(struct recording_state *recording, const struct thread *thread,
			bool is_exec, int64_t time)
{
	uint64_t key = thread_key(thread->pid_ns, thread->pid, thread->pid);
	struct process_ends *ends = map_get(&recording->ended_processes, key);
	if (!ends) {
		map_put(&recording->ended_processes, key, ends = xcalloc(1, sizeof(*ends)));
		*ends = no_ends;
	}
	*(is_exec ? &ends->exec : &ends->exit) = time;
}

struct process_ends thread_process_ends(const struct thread *thread)
{
	const struct process_ends *ends =
		map_get(&thread->recording->ended_processes,
			thread_key(thread->pid_ns, thread->pid, thread->pid));
	return ends ? *ends : no_ends;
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
	set_name(interrupt->name, sizeof(interrupt->name),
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
	*ret = (struct sched_change){ .cpu = find_cpu(recording, event->cpu) };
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
			end_process(recording, writer, info->kind == EVENT_KIND_EXEC,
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
		// No switch woke it, so it has slept throughout.
		if (task->was_asleep && recording->has_switches)
			task->state = TASK_BLOCKED;
		// An exiting task's last switch may be missing, and it cannot have gone on for
		// long.
		enter_state(recording, task, task->state,
			    task->is_exiting && task->state == TASK_RUNNING ?
				    MIN(time, recording->last) :
				    time);
	}
}

bool recording_state_was_killed_at(const struct recording_state *recording, int64_t time)
{
	// A terminal's signal or a crash reaches the program before the recorder learns of it.
	const uint64_t lead = 500 * NS_PER_MS;
	int64_t killing = recording->info->killing;
	return killing != INT64_MAX &&
	       (time < killing ? (uint64_t)killing - time < lead :
				 (uint64_t)time - killing < KILLING_LENGTH_NS);
}

int64_t recording_state_last_recorded(const struct recording_state *recording)
{
	struct pause_period last =
		pauses_period_at(&recording->info->gaps, MAX(recording->end, INT64_MIN + 1) - 1);
	return last.is_paused ? last.since : recording->end;
}

struct event thread_as_event(const struct thread *thread)
{
	return (struct event){
		.pid = thread->pid,
		.tid = thread->tid,
		.pid_ns = thread->event_pid_ns,
		.schema = thread->schema ? thread->schema : thread->recording->info->kernel,
		.time = thread->last_event_time ? thread->last_event_time : UINT64_MAX
	};
}

static const struct thread_name *find_name(const struct thread *thread)
{
	struct event event = thread_as_event(thread);
	return reader_thread(thread->recording->reader, &event);
}

void tasks_finish(struct recording_state *recording)
{
	scheduler_account_until(recording, recording->end);
	map_for_each (struct task, task, &recording->tasks) {
		struct thread *thread = task->tid ? thread_of(recording, task) : NULL;
		if (thread && thread->pid < 0 && !thread->pid_ns)
			thread->pid = task->pid;
	}
	map_for_each (struct thread, thread, &recording->threads) {
		const struct thread_name *name = thread->pid < 0 ? find_name(thread) : NULL;
		thread->pid = name ? name->pid : thread->pid;
	}
}

bool thread_has_states(const struct thread *thread)
{
	return thread->task && thread->tid > 0 &&
	       (!thread->recording->is_scoped || thread->is_traced || thread->task->is_traced);
}

const char *thread_latest_name(const struct thread *thread)
{
	if (thread->task && *thread->task->comm && thread->task->switches)
		return thread->task->comm;
	const struct thread_name *name = find_name(thread);
	return name				  ? name->thread :
	       *thread->procname || !thread->task ? thread->procname :
						    thread->task->comm;
}

const char *thread_process_name(const struct thread *thread)
{
	const struct thread_name *name = find_name(thread);
	const struct thread *leader = thread_leader(thread);
	return name && *name->process ? name->process :
					thread_latest_name(leader ? leader : thread);
}

char *thread_title(const struct thread *thread)
{
	if (thread->tid <= 0 && thread->pid <= 0)
		return xstrdup(thread->tid ? "(unknown)" : "(no thread)");
	struct text title = { 0 };
	const char *name = thread_latest_name(thread);
	escape_terminal(&title, name, strlen(name));
	thread_ids_describe(&title, thread->pid_ns, thread->pid, thread->tid);
	return text_take(&title);
}

char *task_title(const struct task *task)
{
	if (task->thread)
		return thread_title(task->thread);
	struct text title = { 0 };
	escape_terminal(&title, task->comm, strlen(task->comm));
	thread_ids_describe(&title, 0, task->pid, task->tid);
	return text_take(&title);
}
