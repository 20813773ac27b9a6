#include "record/state/app_threads.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "record/state/thread_search.h"
#include "runtime/shm/proc.h"
#include "runtime/shm/rundir_files.h"
#include "target/process.h"

enum {
	POLLED_AT_ONCE = 128,
	/* A search of /proc waits this many times as long as the last one took. */
	SEARCH_PAUSE_FACTOR = 100,
	/* Beyond this many threads that the recorder cannot see, the idle ones are dropped. */
	UNSEEN_MAX = 8192,
	/* An exec takes longer than this, and the fast clock is off by less. */
	EXEC_TIME_MIN = 20000,
};

struct app_thread {
	struct thread_ids ids;
	struct thread_name *names; /* the names in order of time; the thread's end counts as one */
	size_t name_count;
	uint64_t kept_from, kept_until; /* both are 0 unless a ring refers to the thread */
	uint64_t announced_at, program; /* the time and program of its latest announcement */
	bool is_in_part;		/* the open part has its names */
	bool was_searched_for;
	bool is_active; /* the thread has had an event or a name since the last sweep */
	/*
	 * The thread has events in the open part but no name, and has yet to be counted as unnamed.
	 */
	bool is_nameless;
};

static void thread_destroy(void *thread)
{
	free(((struct app_thread *)thread)->names);
	free(thread);
}

void app_threads_destroy(struct app_threads *threads)
{
	map_destroy(&threads->by_writer, thread_destroy);
}

static uint64_t read_clock(const struct app_threads *threads)
{
	return clock_ns(CLOCK_MONOTONIC) - threads->clock_offset;
}

static struct app_thread *thread_of(struct app_threads *threads, uint64_t writer)
{
	struct app_thread *thread = map_get(&threads->by_writer, writer);
	if (!thread) {
		map_put(&threads->by_writer, writer, thread = xcalloc(1, sizeof(*thread)));
		thread->ids = thread_ids_of(writer);
		threads->needs_search |= !thread->ids.tid;
	}
	thread->is_active = true;
	return thread;
}

static const struct thread_name *latest_name(const struct app_thread *thread)
{
	return thread->name_count ? &thread->names[thread->name_count - 1] : NULL;
}

static bool has_ended(const struct app_thread *thread)
{
	return thread->name_count && latest_name(thread)->is_end;
}

static struct thread_name blank_name(const struct app_threads *threads,
				     const struct app_thread *thread, uint64_t time)
{
	uint64_t writer = thread->ids.writer;
	return (struct thread_name){ time, writer_pid_ns(writer), writer_pid(writer),
				     writer_tid(writer), .user = threads->uid };
}

static void add_name(struct app_threads *threads, struct app_thread *thread,
		     const struct thread_name *name)
{
	size_t at = thread->name_count;
	while (at && thread->names[at - 1].time > name->time)
		at--;
	const struct thread_name *before = at ? &thread->names[at - 1] : NULL;
	if (before && before->is_end == name->is_end && strcmp(before->thread, name->thread) == 0 &&
	    strcmp(before->process, name->process) == 0)
		return;
	*array_push(thread->names, thread->name_count) = *name;
	memmove(thread->names + at + 1, thread->names + at,
		(thread->name_count - 1 - at) * sizeof(*name));
	thread->names[at] = *name;
	thread->is_nameless &= name->is_end;
	if (thread->is_in_part)
		output_add_thread_name(threads->output, name);
}

static void add_end(struct app_threads *threads, struct app_thread *thread, uint64_t time)
{
	struct thread_name end = blank_name(threads, thread, time);
	end.is_end = true;
	add_name(threads, thread, &end);
}

void app_threads_add(struct app_threads *threads, const struct name_entry *entry)
{
	struct app_thread *thread = thread_of(threads, entry->writer);
	struct thread_name name =
		blank_name(threads, thread, MIN(entry->time, read_clock(threads)));
	memcpy(name.process, entry->process, NAME_SIZE);
	memcpy(name.thread, entry->thread, NAME_SIZE);
	// An exec keeps the ids, but ends all that the thread was doing.
	if (entry->time > thread->announced_at) {
		if (thread->announced_at && entry->program != thread->program)
			add_end(threads, thread, name.time - MIN(name.time, EXEC_TIME_MIN));
		thread->announced_at = entry->time;
		thread->program = entry->program;
	}
	add_name(threads, thread, &name);
	// In another namespace, the same ids may now be those of another thread.
	struct thread_ids ids = thread_ids_of(entry->writer);
	if (!ids.tid && !has_ended(thread)) {
		thread->ids = ids;
		thread->was_searched_for = false;
		threads->needs_search = true;
	}
}

void app_threads_use(struct app_threads *threads, uint64_t writer)
{
	struct app_thread *thread = thread_of(threads, writer);
	if (thread->is_in_part)
		return;
	thread->is_in_part = true;
	thread->is_nameless = true;
	for (size_t i = 0; i < thread->name_count; i++) {
		output_add_thread_name(threads->output, &thread->names[i]);
		thread->is_nameless &= thread->names[i].is_end;
	}
	threads->has_nameless |= thread->is_nameless;
}

/* Finds the recorder's own ids for the threads that are in other PID namespaces. */
static void search_for_threads(struct app_threads *threads)
{
	uint64_t start = read_clock(threads);
	struct map sought = { 0 };
	map_for_each (struct app_thread, thread, &threads->by_writer)
		if (!thread->ids.tid && !thread->was_searched_for)
			map_put(&sought, thread->ids.writer, &thread->ids);
	threads_search(threads->pid_index, &sought);
	map_for_each (struct thread_ids, ids, &sought) {
		struct app_thread *thread = map_get(&threads->by_writer, ids->writer);
		thread->was_searched_for = true;
		if (!ids->tid && process_would_be_seen(writer_pid_ns(ids->writer)))
			add_end(threads, thread, read_clock(threads));
	}
	map_destroy(&sought, NULL);
	threads->needs_search = false;
	uint64_t end = read_clock(threads);
	threads->next_search = end + SEARCH_PAUSE_FACTOR * (end - start);
}

static bool read_comm(uint32_t pid, uint32_t tid, char name[THREAD_NAME_SIZE + 1])
{
	scoped_free char *line = file_read_system("/proc/%u/task/%u/comm", pid, tid);
	if (!line || !*line)
		return false;
	size_t length = MIN(strlen(line) - 1, THREAD_NAME_SIZE);
	*(char *)mempcpy(name, line, length) = '\0';
	return true;
}

/*
 * Returns whether a process seems to have executed another program. After an exec, it has no buffer
 * mapped until its first event, and a setuid program hides its mappings.
 */
static bool has_lost_buffers(uint32_t pid)
{
	scoped_free char *maps = file_read_system("/proc/%u/maps", pid);
	return !maps || !strstr(maps, "/" RUNDIR_BUFFER_PREFIX);
}

static void read_name(struct app_threads *threads, struct app_thread *thread)
{
	const struct thread_ids *ids = &thread->ids;
	const struct thread_name *old = latest_name(thread);
	struct thread_name name = blank_name(threads, thread, 0);
	if (!ids->tid || has_ended(thread) || !read_comm(ids->pid, ids->tid, name.thread) ||
	    (old && strcmp(old->thread, name.thread) == 0))
		return;
	// A sandbox without /proc cannot know its namespace, and here its low ids are those of
	// kernel threads.
	struct proc_stat stat;
	if (ids->pid == ids->tid && proc_stat_read(ids->pid, &stat) && stat.is_kernel_thread)
		return;
	// The time comes first, so that an end is before any event of the new program.
	name.time = read_clock(threads);
	bool is_new_program = old && ids->pid == ids->tid && has_lost_buffers(ids->pid);
	if (old && ids->pid != ids->tid)
		memcpy(name.process, old->process, sizeof(name.process));
	else
		read_comm(ids->pid, ids->pid, name.process);
	if (is_new_program)
		add_end(threads, thread, name.time);
	add_name(threads, thread, &name);
	threads->renamed_at[name.tid % RENAME_SLOTS] = name.time;
}

void app_threads_complete(struct app_threads *threads)
{
	if (!threads->has_nameless)
		return;
	threads->has_nameless = false;
	if (threads->needs_search)
		search_for_threads(threads);
	map_for_each (struct app_thread, thread, &threads->by_writer) {
		if (thread->is_nameless)
			read_name(threads, thread);
		if (thread->is_nameless)
			output_counters(threads->output)->unnamed_threads++;
		thread->is_nameless = false;
	}
}

void app_threads_begin_part(struct app_threads *threads)
{
	map_for_each (struct app_thread, thread, &threads->by_writer)
		thread->is_in_part = false;
}

void app_threads_poll(struct app_threads *threads)
{
	if (threads->needs_search && read_clock(threads) >= threads->next_search)
		search_for_threads(threads);
	const struct map *map = &threads->by_writer;
	for (size_t slots = 0, polled = 0; slots < map->capacity && polled < POLLED_AT_ONCE;
	     slots++) {
		struct app_thread *thread =
			map->entries[threads->next_slot++ % map->capacity].value;
		if (!thread || !thread->ids.tid || has_ended(thread))
			continue;
		read_name(threads, thread);
		polled++;
	}
}

static bool is_gone(const struct thread_ids *ids, bool checks_zombies)
{
	struct proc_stat stat;
	if (syscall(SYS_tgkill, ids->pid, ids->tid, 0) < 0 && errno != EPERM)
		return true;
	return checks_zombies && ids->pid == ids->tid && proc_stat_read(ids->pid, &stat) &&
	       stat.ended;
}

size_t app_threads_find_ended(struct app_threads *threads, bool checks_zombies)
{
	// The log comes first, since a thread of a new container may have an ended thread's ids.
	threads->read_log(threads->buffer);
	if (checks_zombies && threads->needs_search)
		search_for_threads(threads);
	// Looking for zombies is slow, so each call takes a different part of the processes.
	size_t count = 0, parts = threads->by_writer.count / POLLED_AT_ONCE + 1;
	size_t part = threads->find_ended_calls++ % parts;
	map_for_each (struct app_thread, thread, &threads->by_writer) {
		if (thread->ids.tid && !has_ended(thread) &&
		    is_gone(&thread->ids, checks_zombies || thread->ids.pid % parts == part))
			add_end(threads, thread, read_clock(threads));
		count += thread->name_count - (thread->name_count && thread->ids.tid);
	}
	return count;
}

void app_threads_keep(struct app_threads *threads, uint64_t writer, uint64_t first, uint64_t last)
{
	struct app_thread *thread = map_get(&threads->by_writer, writer);
	if (!thread)
		return;
	thread->kept_from = thread->kept_until ? MIN(thread->kept_from, first) : first;
	thread->kept_until = MAX(thread->kept_until, last);
}

/* A name holds until the next one, and an end belongs with the name before it. */
static void drop_former_names(struct app_thread *thread, uint64_t horizon)
{
	size_t kept = 0;
	bool keeps = false;
	for (size_t i = 0; i < thread->name_count; i++) {
		const struct thread_name *name = &thread->names[i];
		uint64_t until = i + 1 < thread->name_count ? name[1].time : UINT64_MAX;
		bool is_in_ring = thread->kept_until && until > thread->kept_from &&
				  (!i || name->time <= thread->kept_until);
		if (!name->is_end)
			keeps = is_in_ring || until > horizon;
		if (keeps || until == UINT64_MAX)
			thread->names[kept++] = *name;
	}
	thread->name_count = kept;
}

/* A thread that has yet to be sought may well be found, however many others wait for the search. */
static bool is_unseen(const struct app_thread *thread)
{
	return thread->was_searched_for && !thread->ids.tid && !has_ended(thread);
}

size_t app_threads_sweep(struct app_threads *threads, uint64_t horizon)
{
	size_t unseen = 0;
	map_for_each (struct app_thread, thread, &threads->by_writer)
		unseen += is_unseen(thread);

	struct map kept = { 0 };
	size_t count = 0;
	map_for_each (struct app_thread, thread, &threads->by_writer) {
		bool is_over = has_ended(thread) ? latest_name(thread)->time <= horizon :
						   is_unseen(thread) && !thread->is_active &&
							   unseen > UNSEEN_MAX;
		if (is_over && !thread->kept_until && !thread->is_nameless) {
			thread_destroy(thread);
			continue;
		}
		drop_former_names(thread, horizon);
		count += thread->name_count - (thread->name_count && thread->ids.tid);
		thread->kept_from = thread->kept_until = 0;
		thread->is_active = false;
		map_put(&kept, thread->ids.writer, thread);
	}
	map_destroy(&threads->by_writer, NULL);
	threads->by_writer = kept;
	return count;
}
