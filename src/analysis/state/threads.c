#include "analysis/state/threads.h"

#include "base/escape.h"

/*
 * Moves the times of `earlier` to the task that has taken over its id in a container. `earlier` has
 * ended, although the successor's first events may have been counted as its own.
 */
static void transfer_times(struct task *successor, struct task *earlier)
{
	for (int state = 0; state < TASK_STATES; state++)
		successor->spent[state] += earlier->spent[state];
	successor->switches += earlier->switches;
	successor->missed_switch_ins += earlier->missed_switch_ins;
	task_reset_times(earlier);
	earlier->state = TASK_UNKNOWN;
	earlier->has_ended = true;
	earlier->is_traced = false;
}

void thread_link_task(struct thread *thread, struct task *task)
{
	struct task *earlier = thread->task;
	if (earlier && earlier->thread == thread) {
		earlier->thread = NULL;
		// A container has reused the thread's id for another task.
		if (thread->pid_ns && earlier != task)
			transfer_times(task, earlier);
	}
	if (task->thread)
		task->thread->task = NULL;
	thread->task = task;
	task->thread = thread;
	task->is_in_container = thread->pid_ns;
}

/*
 * Returns a thread's key in the recording's maps. Without a `tid`, the key is that of the process.
 */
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
	if (!pid_ns && tid > 0 && recording->has_switches &&
	    !recording_state_task(recording, tid)->thread)
		thread_link_task(thread, recording_state_task(recording, tid));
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
			name_copy(thread->procname, sizeof(thread->procname),
				  event->context_values[i]);
}

struct thread *thread_of_event_slow(struct recording_state *recording, const struct event *event)
{
	if (event->tid < 0 && recording->has_switches) {
		struct task *running = recording_state_cpu(recording, event->cpu)->task;
		if (running)
			return thread_of(recording, running);
	}
	// Once a container's thread is reaped, it writes its last events under the machine's ids.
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

static const struct process_ends no_ends = { INT64_MIN, INT64_MIN };

void thread_note_process_end(struct recording_state *recording, const struct thread *thread,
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
	return reader_thread_name(thread->recording->reader, &event);
}

void threads_finish(struct recording_state *recording)
{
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
