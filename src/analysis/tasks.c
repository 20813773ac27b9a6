#include "analysis/tasks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/escape.h"

static void thread_destroy(void *thread)
{
	free(((struct thread *)thread)->nest);
	free(((struct thread *)thread)->own);
	free(thread);
}

void tasks_destroy(struct tasks *tasks)
{
	map_destroy(&tasks->threads, thread_destroy);
	map_destroy(&tasks->tasks, free);
	map_destroy(&tasks->cpus, free);
}

static void set_name(char *name, size_t size, struct value text)
{
	size_t length = MIN(text.count, size - 1);
	memcpy(name, text.data, length);
	name[length] = '\0';
}

static struct task *find_task(struct tasks *tasks, int64_t tid)
{
	struct task *task = map_get(&tasks->tasks, tid);
	if (!task) {
		map_put(&tasks->tasks, tid, task = xcalloc(1, sizeof(*task)));
		*task = (struct task){ .tid = tid, .pid = -1, .since = tasks->start };
	}
	return task;
}

static struct cpu_state *find_cpu(struct tasks *tasks, int64_t number)
{
	struct cpu_state *cpu = map_get(&tasks->cpus, number);
	if (!cpu) {
		map_put(&tasks->cpus, number, cpu = xcalloc(1, sizeof(*cpu)));
		cpu->since = tasks->start;
	}
	return cpu;
}

static void forget_times(struct task *task)
{
	memset(task->spent, 0, sizeof(task->spent));
	task->switches = task->unseen_returns = 0;
}

/* The earlier task has ended, although the heir's first events may have been taken for its. */
static void inherit(struct task *heir, struct task *earlier)
{
	for (int state = 0; state < TASK_STATES; state++)
		heir->spent[state] += earlier->spent[state];
	heir->switches += earlier->switches;
	heir->unseen_returns += earlier->unseen_returns;
	forget_times(earlier);
	earlier->state = TASK_UNKNOWN;
	earlier->has_ended = true;
	earlier->is_traced = false;
}

static void join(struct thread *thread, struct task *task)
{
	struct task *earlier = thread->task;
	if (earlier && earlier->thread == thread) {
		earlier->thread = NULL;
		// A container has given the thread's id out again.
		if (thread->pid_ns && earlier != task)
			inherit(task, earlier);
	}
	if (task->thread)
		task->thread->task = NULL;
	thread->task = task;
	task->thread = thread;
	task->is_contained = thread->pid_ns;
}

/* Without its own id, a thread stands for all of its process. */
static uint64_t thread_key(uint32_t pid_ns, int64_t pid, int64_t tid)
{
	return (uint64_t)pid_ns << 32 | (tid < 0 ? ~((uint32_t)pid + 1) : (uint32_t)tid);
}

struct thread *tasks_twin(const struct tasks *tasks, const struct thread *thread)
{
	return map_get(&tasks->threads, thread_key(thread->pid_ns, thread->pid, thread->tid));
}

static struct thread *find_thread(struct tasks *tasks, uint32_t pid_ns, int64_t pid, int64_t tid)
{
	uint64_t key = thread_key(pid_ns, pid, tid);
	struct thread *thread = map_get(&tasks->threads, key);
	if (thread)
		return thread;
	map_put(&tasks->threads, key, thread = xcalloc(1, sizeof(*thread)));
	*thread = (struct thread){ tid, pid, pid_ns, .named_ns = INITIAL_PID_NS };
	if (!pid_ns && tid > 0 && tasks->meanings->has_switches && !find_task(tasks, tid)->thread)
		join(thread, find_task(tasks, tid));
	return thread;
}

static struct thread *thread_of(struct tasks *tasks, struct task *task)
{
	return task->thread ? task->thread : find_thread(tasks, 0, task->pid, task->tid);
}

static void read_procname(struct thread *thread, const struct event *event)
{
	for (size_t i = 0; i < event->context->field_count; i++)
		if (event->context->fields[i].type.shape != SHAPE_NUMBER &&
		    strcmp(event->context->fields[i].name, "procname") == 0)
			set_name(thread->procname, sizeof(thread->procname),
				 event->context_values[i]);
}

struct thread *tasks_find_writer(struct tasks *tasks, const struct event *event)
{
	if (event->tid < 0 && tasks->meanings->has_switches) {
		struct task *running = find_cpu(tasks, event->cpu)->task;
		if (running)
			return thread_of(tasks, running);
	}
	// Once it is reaped, a container's thread writes its last events under the machine's ids.
	struct task *task = plain_namespace(event->pid_ns) ? NULL :
							     map_get(&tasks->tasks, event->tid);
	if (task && task->is_contained && task->thread)
		return task->thread;
	struct thread *thread =
		find_thread(tasks, plain_namespace(event->pid_ns), event->pid, event->tid);
	if (event->tid < 0)
		return thread;
	thread->pid = event->pid < 0 ? thread->pid : event->pid;
	thread->named_ns = event->pid_ns;
	if (!*thread->procname)
		read_procname(thread, event);
	return tasks->recent[event->tid % RECENT_THREADS] = thread;
}

static void enter_state(struct task *task, enum task_state state, int64_t time)
{
	task->spent[task->state] += time > task->since ? (uint64_t)time - task->since : 0;
	task->state = state;
	task->since = time;
}

static void task_seen_running(struct task *task, int64_t time)
{
	task->unseen_returns += task->state != TASK_UNKNOWN;
	task->state = TASK_UNKNOWN;
	enter_state(task, TASK_RUNNING, time);
	task->has_ended = false;
}

bool tasks_take_return(struct tasks *tasks, const struct event *event,
		       const struct meaning *meaning, struct task *task)
{
	// The kernel goes on for a moment as the task that it has switched from.
	const struct pair_type *pair = meaning->ends ? meaning->ends : meaning->begins;
	if (event->is_kernel && !(pair && pair->kind == PAIR_SYSCALL) &&
	    find_cpu(tasks, event->cpu)->left == task)
		return false;
	task_seen_running(task, event->wall_time);
	return true;
}

/* Its id has gone to a task outside the scope. */
static bool is_impostor(const struct tasks *tasks, const struct task *task)
{
	return task->has_ended && tasks->is_scoped;
}

static struct task *name_task(struct tasks *tasks, const struct event *event,
			      const struct meaning *meaning, enum slot tid, enum slot comm)
{
	struct task *task = find_task(tasks, slot_number(meaning, event, tid, 0));
	// A task that is woken or born is in the scope.
	task->has_ended &= meaning->sense == SENSE_SWITCH;
	if (!is_impostor(tasks, task))
		set_name(task->comm, sizeof(task->comm), slot_text(meaning, event, comm));
	return task;
}

static void leave_cpu(struct tasks *tasks, struct task *task, const struct cpu_state *cpu,
		      int64_t state, int64_t time)
{
	// It came on unseen: where no switch is missing, before the trace began.
	if (task->state != TASK_RUNNING)
		task_seen_running(task, tasks->is_scoped ? time : MAX(task->since, cpu->since));
	task->has_ended = state & STATES_DEAD;
	task->is_contained &= !task->has_ended;
	task->switches++;
	enter_state(task,
		    task->has_ended	  ? TASK_UNKNOWN :
		    state & STATES_ASLEEP ? TASK_BLOCKED :
					    TASK_WAITING,
		    time);
}

static void take_switch(struct tasks *tasks, const struct event *event,
			const struct meaning *meaning, struct thread *writer, struct turn *turn)
{
	struct task *leaving = turn->leaving =
		name_task(tasks, event, meaning, SLOT_TID, SLOT_COMM);
	struct task *coming = turn->coming =
		name_task(tasks, event, meaning, SLOT_NEXT_TID, SLOT_NEXT_COMM);
	struct task *expected = turn->cpu->task;
	if (event->tid > 0 && writer->task != leaving && !is_impostor(tasks, leaving))
		join(writer, leaving);
	if (expected && expected != leaving) {
		tasks->is_scoped = true;
		if (expected->state == TASK_RUNNING && expected->since == turn->cpu->since)
			expected->state = TASK_UNKNOWN;
	}
	// An idle CPU is in no narrow scope, so the other task must be.
	leaving->is_traced |= !coming->tid;
	coming->is_traced |= !leaving->tid;
	if (!is_impostor(tasks, leaving))
		leave_cpu(tasks, leaving, turn->cpu, slot_number(meaning, event, SLOT_STATE, 1),
			  event->wall_time);
	if (!is_impostor(tasks, coming))
		enter_state(coming, TASK_RUNNING, event->wall_time);
	*turn->cpu =
		(struct cpu_state){ .task = coming, .left = leaving, .since = event->wall_time };
}

static void take_wake(struct tasks *tasks, const struct event *event, const struct meaning *meaning)
{
	struct task *task = name_task(tasks, event, meaning, SLOT_TID, SLOT_COMM);
	task->is_traced = true;
	// One that is about to sleep can be woken while it still runs.
	if (task->state == TASK_RUNNING || task->state == TASK_WAITING)
		return;
	if (meaning->sense != SENSE_WOKEN_NEW)
		task->state = TASK_BLOCKED;
	enter_state(task, TASK_WAITING, event->wall_time);
}

static void take_birth(struct tasks *tasks, const struct event *event,
		       const struct meaning *meaning, const struct thread *writer)
{
	struct task *task = name_task(tasks, event, meaning, SLOT_TID, SLOT_COMM);
	task->pid = slot_number(meaning, event, SLOT_PID, -1);
	// What was seen of an earlier task of this id outside the scope is not its own.
	if (meaning->sense == SENSE_FORK && tasks->is_scoped && !task->is_traced)
		forget_times(task);
	task->is_traced |= meaning->sense == SENSE_ALIVE || thread_is_followed(tasks, writer);
	tasks->is_scoped |= meaning->sense == SENSE_ALIVE;
	task->is_contained &= meaning->sense != SENSE_FORK;
	task->state = meaning->sense == SENSE_FORK ? TASK_UNKNOWN : task->state;
	task->since = meaning->sense == SENSE_FORK ? event->wall_time : task->since;
}

/* The last chance to join a container's thread, which may never have left its CPU. */
static void take_exit(struct tasks *tasks, const struct event *event, const struct meaning *meaning,
		      struct thread *writer)
{
	if (writer->pid_ns && writer->tid > 0 && tasks->meanings->has_switches)
		join(writer, find_task(tasks, slot_number(meaning, event, SLOT_TID, 0)));
}

static void take_interrupt(struct cpu_state *cpu, const struct event *event,
			   const struct meaning *meaning)
{
	if (cpu->interrupts++)
		return;
	struct value name = slot_text(meaning, event, SLOT_COMM);
	if (strstr(event->type->name, "timer"))
		name = (struct value){ .count = strlen("timer"), .data = "timer" };
	set_name(cpu->interrupt, sizeof(cpu->interrupt), name);
}

void tasks_take(struct tasks *tasks, const struct event *event, const struct meaning *meaning,
		struct thread *writer, struct turn *ret)
{
	*ret = (struct turn){ .cpu = find_cpu(tasks, event->cpu) };
	switch (meaning->sense) {
	case SENSE_SWITCH:
		take_switch(tasks, event, meaning, writer, ret);
		break;
	case SENSE_WAKING:
	case SENSE_WOKEN:
	case SENSE_WOKEN_NEW:
		take_wake(tasks, event, meaning);
		break;
	case SENSE_FORK:
	case SENSE_ALIVE:
		take_birth(tasks, event, meaning, writer);
		break;
	case SENSE_EXIT:
		take_exit(tasks, event, meaning, writer);
		break;
	case SENSE_INTERRUPT:
		take_interrupt(ret->cpu, event, meaning);
		break;
	case SENSE_INTERRUPT_OVER:
		ret->cpu->interrupts -= ret->cpu->interrupts > 0;
		break;
	default:
		break;
	}
}

void tasks_forget(struct tasks *tasks, int64_t time)
{
	tasks->start = time;
	map_for_each (struct task, task, &tasks->tasks) {
		task->state = TASK_UNKNOWN;
		task->since = time;
		task->is_contained = false;
	}
	map_for_each (struct cpu_state, cpu, &tasks->cpus)
		*cpu = (struct cpu_state){ .since = time };
}

void tasks_settle(struct tasks *tasks, int64_t time)
{
	map_for_each (struct task, task, &tasks->tasks)
		enter_state(task, task->state, time);
}

void tasks_finish(struct tasks *tasks, int64_t time)
{
	tasks_settle(tasks, time);
	map_for_each (struct task, task, &tasks->tasks) {
		struct thread *thread = task->tid ? thread_of(tasks, task) : NULL;
		if (thread && thread->pid < 0 && !thread->pid_ns)
			thread->pid = task->pid;
	}
	map_for_each (struct thread, thread, &tasks->threads) {
		const struct thread_name *name =
			thread->pid < 0 ? reader_thread(tasks->reader,
							&(struct event){ .tid = thread->tid,
									 .pid_ns = thread->named_ns,
									 .time = thread->latest }) :
					  NULL;
		thread->pid = name ? name->pid : thread->pid;
	}
}

bool thread_is_followed(const struct tasks *tasks, const struct thread *thread)
{
	return thread->task && thread->tid > 0 &&
	       (!tasks->is_scoped || thread->is_traced || thread->task->is_traced);
}

static const struct thread_name *find_name(const struct tasks *tasks, const struct thread *thread)
{
	return reader_thread(tasks->reader,
			     &(struct event){ .tid = thread->tid,
					      .pid_ns = thread->named_ns,
					      .time = thread->latest ? thread->latest :
								       UINT64_MAX });
}

const char *thread_own_name(const struct tasks *tasks, const struct thread *thread)
{
	if (thread->task && *thread->task->comm && thread->task->switches)
		return thread->task->comm;
	const struct thread_name *name = find_name(tasks, thread);
	return name				  ? name->thread :
	       *thread->procname || !thread->task ? thread->procname :
						    thread->task->comm;
}

const char *thread_process_name(const struct tasks *tasks, const struct thread *thread)
{
	const struct thread_name *name = find_name(tasks, thread);
	const struct thread *leader =
		map_get(&tasks->threads, thread_key(thread->pid_ns, thread->pid, thread->pid));
	return name ? name->process :
		      thread_own_name(tasks, leader && thread->pid > 0 ? leader : thread);
}

char *thread_title(const struct tasks *tasks, const struct thread *thread)
{
	if (thread->tid <= 0 && thread->pid <= 0)
		return xstrdup(thread->tid ? "(unknown)" : "(no thread)");
	struct text title = { 0 };
	const char *name = thread_own_name(tasks, thread);
	escape_terminal(&title, name, strlen(name));
	thread_ids_describe(&title, thread->pid_ns, thread->pid, thread->tid);
	return text_take(&title);
}

char *task_title(const struct tasks *tasks, const struct task *task)
{
	if (task->thread)
		return thread_title(tasks, task->thread);
	struct text title = { 0 };
	escape_terminal(&title, task->comm, strlen(task->comm));
	thread_ids_describe(&title, 0, task->pid, task->tid);
	return text_take(&title);
}
