#include "analysis/query/thread_attribution.h"

#include <stdlib.h>
#include <sys/param.h>

#include "ctf/read/reader.h"

struct known_task {
	int64_t tid;
	int64_t pid; /* -1 if it is not known */
	char comm[THREAD_NAME_SIZE + 1];
	bool is_name_reported; /* the reader has the task's present name and process */
};

struct known_cpu {
	struct known_task *running; /* NULL if it is not known */
	int64_t since;
};

struct attribution {
	struct reader *reader;
	struct type_infos infos;
	struct map tasks; /* each struct known_task, by key_in() of the thread id */
	struct map cpus;  /* each struct known_cpu, by key_in() of the CPU's number */
	/* The process ids that the look-ahead found, each plus 1, by thread. */
	struct map first_pids;
	struct event event; /* the copy that attribution_apply() returns */
};

static bool is_needed_by(const struct recording_info *recording)
{
	return recording->kernel && (!recording->is_from_weft || !recording->has_kernel_ids);
}

struct attribution *attribution_create(struct reader *reader)
{
	scoped(recordings_destroy) struct recordings recordings;
	recordings_init(&recordings, reader);
	bool is_needed = false;
	for (size_t i = 0; i < recordings.count; i++)
		is_needed |= is_needed_by(&recordings.items[i]);
	if (!is_needed)
		return NULL;
	struct attribution *attribution = xcalloc(1, sizeof(*attribution));
	attribution->reader = reader;
	error_destroy(
		type_infos_init(&attribution->infos, reader, &(struct custom_pairs){ 0 }, false));
	return attribution;
}

void attribution_destroy(struct attribution *attribution)
{
	if (!attribution)
		return;
	type_infos_destroy(&attribution->infos);
	map_destroy(&attribution->tasks, free);
	map_destroy(&attribution->cpus, free);
	map_destroy(&attribution->first_pids, NULL);
	free(attribution);
}

static uint64_t key_in(size_t recording, int64_t number)
{
	return (uint64_t)recording << 32 | (uint32_t)number;
}

static struct known_task *find_task(struct attribution *attribution, size_t recording, int64_t tid)
{
	uint64_t key = key_in(recording, tid);
	struct known_task *task = map_get(&attribution->tasks, key);
	if (!task) {
		map_put(&attribution->tasks, key, task = xcalloc(1, sizeof(*task)));
		task->tid = tid;
		task->pid = tid ? (intptr_t)map_get(&attribution->first_pids, key) - 1 : 0;
	}
	return task;
}

static struct known_cpu *find_cpu(struct attribution *attribution, size_t recording, int64_t number)
{
	struct known_cpu *cpu = map_get(&attribution->cpus, key_in(recording, number));
	if (!cpu)
		map_put(&attribution->cpus, key_in(recording, number),
			cpu = xcalloc(1, sizeof(*cpu)));
	return cpu;
}

static struct known_task *name_task(struct attribution *attribution, size_t recording,
				    const struct event *event, enum sched_field first)
{
	const struct type_info *info = &attribution->infos.of_type[event->type_index];
	struct known_task *task =
		find_task(attribution, recording, sched_field_number(info, event, first, 0));
	struct field_value comm = sched_field_text(info, event, first + SCHED_FIELD_COMM);
	size_t length = MIN(comm.count, THREAD_NAME_SIZE);
	// The idle tasks of all CPUs share the id 0 but differ in name, so they are all "swapper".
	if (length && (task->tid || !*task->comm) &&
	    (task->comm[length] || memcmp(task->comm, comm.data, length) != 0)) {
		memset(task->comm, 0, sizeof(task->comm));
		memcpy(task->comm, task->tid ? comm.data : "swapper",
		       task->tid ? length : strlen("swapper"));
		task->is_name_reported = false;
	}
	return task;
}

static void set_process(struct known_task *task, int64_t pid)
{
	task->is_name_reported &= task->pid == pid;
	task->pid = pid;
}

struct membership {
	int64_t tid;
	int64_t pid;
};

/* Finds the processes of the threads that an event names, and returns how many there are. */
static size_t read_memberships(const struct type_info *info, const struct event *event,
			       struct membership ret[2])
{
	int64_t tid = info->kind ? sched_field_number(info, event, SCHED_FIELD_TID, -1) : -1;
	if (info->kind == EVENT_KIND_EXEC) {
		ret[0] = (struct membership){ tid, tid };
		return 1;
	}
	if (info->kind != EVENT_KIND_FORK && info->kind != EVENT_KIND_STATEDUMP)
		return 0;
	ret[0] = (struct membership){ tid, sched_field_number(info, event, SCHED_FIELD_PID, -1) };
	ret[1] = (struct membership){ sched_field_number(info, event, SCHED_FIELD_PARENT_TID, -1),
				      sched_field_number(info, event, SCHED_FIELD_PARENT_PID, -1) };
	return ret[1].tid > 0 && ret[1].pid > 0 ? 2 : 1;
}

void attribution_look_ahead(struct attribution *attribution)
{
	struct reader *again = reader_reopen(attribution->reader);
	size_t count, count_again;
	reader_types(attribution->reader, &count);
	reader_types(again, &count_again);
	for (const struct event *event; count == count_again && (event = reader_next(again));) {
		if (!event->type || !event->is_kernel)
			continue;
		const struct type_info *info = &attribution->infos.of_type[event->type_index];
		size_t recording = attribution->infos.recordings.of_type[event->type_index];
		struct membership found[2];
		for (size_t i = read_memberships(info, event, found); i-- > 0;) {
			// A fork's child says nothing about an earlier task that had its id.
			uint64_t key = key_in(recording, found[i].tid);
			bool is_new_child = info->kind == EVENT_KIND_FORK && !i;
			if (!is_new_child && found[i].pid > 0 &&
			    !map_get(&attribution->first_pids, key))
				map_put(&attribution->first_pids, key,
					(void *)(intptr_t)(found[i].pid + 1));
		}
	}
	reader_destroy(again);
}

static void report_name(struct attribution *attribution, size_t recording, struct known_task *task,
			const struct event *event)
{
	const struct known_task *leader =
		map_get(&attribution->tasks, key_in(recording, task->pid));
	struct thread_name name = { event->time, event->pid_ns, .pid = (int32_t)task->pid,
				    .tid = (uint32_t)task->tid };
	memcpy(name.thread, task->comm, sizeof(name.thread));
	if (leader)
		memcpy(name.process, leader->comm, sizeof(name.process));
	reader_add_thread_name(attribution->reader, event, &name);
	task->is_name_reported = true;
}

/* Renames a task after the file that it has executed, as the kernel does. */
static void take_exec(struct known_task *task, struct field_value path)
{
	const char *slash = memrchr(path.data, '/', path.count);
	const char *name = slash ? slash + 1 : path.data;
	memset(task->comm, 0, sizeof(task->comm));
	memcpy(task->comm, name,
	       MIN((size_t)(path.data + path.count - name), THREAD_NAME_SIZE - 1));
	task->is_name_reported = false;
}

/* Applies an event to its CPU's running task. Returns the task that wrote the event, or NULL. */
static struct known_task *update_running_task(struct attribution *attribution, size_t recording,
					      const struct event *event)
{
	const struct type_info *info = &attribution->infos.of_type[event->type_index];
	struct known_cpu *cpu = find_cpu(attribution, recording, event->cpu);
	if (event->gap || pauses_end_between(event->pauses, cpu->since, event->wall_time))
		cpu->running = NULL;
	if (info->kind == EVENT_KIND_SWITCH) {
		*cpu = (struct known_cpu){ name_task(attribution, recording, event,
						     SCHED_FIELD_NEXT_TID),
					   event->wall_time };
		return name_task(attribution, recording, event, SCHED_FIELD_TID);
	}
	if (info->kind == EVENT_KIND_FORK || info->kind == EVENT_KIND_STATEDUMP)
		name_task(attribution, recording, event, SCHED_FIELD_TID);
	struct membership found[2];
	for (size_t i = read_memberships(info, event, found); i-- > 0;)
		set_process(find_task(attribution, recording, found[i].tid), found[i].pid);
	if (info->kind == EVENT_KIND_EXEC) {
		// A thread that execs takes its process's id.
		*cpu = (struct known_cpu){ find_task(attribution, recording,
						     sched_field_number(info, event,
									SCHED_FIELD_TID, 0)),
					   event->wall_time };
		take_exec(cpu->running, sched_field_text(info, event, SCHED_FIELD_COMM));
	}
	return cpu->running;
}

const struct event *attribution_apply(struct attribution *attribution, const struct event *event)
{
	if (!event->is_kernel)
		return event;
	const struct recordings *recordings = &attribution->infos.recordings;
	size_t recording = event->type ? recordings->of_type[event->type_index] :
					 recordings_find(recordings, event);
	if (!is_needed_by(&recordings->items[recording]))
		return event;
	if (!event->type) {
		find_cpu(attribution, recording, event->cpu)->running = NULL;
		return event;
	}
	struct known_task *task =
		event->cpu < 0 ? NULL : update_running_task(attribution, recording, event);
	// If the event has another id, that is the thread's id in a container, where the machine's
	// ids do not apply.
	if (!task || (event->tid >= 0 && event->tid != task->tid))
		return event;
	if (event->pid >= 0 && event->tid >= 0)
		set_process(task, event->pid);
	struct event *copy = &attribution->event;
	*copy = *event;
	copy->tid = task->tid;
	copy->pid = event->pid < 0 ? task->pid : event->pid;
	if (!task->is_name_reported && *task->comm)
		report_name(attribution, recording, task, copy);
	return copy;
}
