#include "record/user/thread_store.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "record/user/thread_search.h"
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
	EXEC_NS_LEAST = 20000,
};

struct stored_thread {
	struct thread_ids ids;
	struct thread_name *names; /* in order of time; an end counts as one */
	size_t name_count;
	uint64_t kept_from, kept_until; /* both are 0 unless a ring refers to the thread */
	uint64_t announced_at, program; /* of its latest announcement */
	unsigned part;			/* the one that has its names, plus 1 */
	bool was_sought;
	bool is_active;	  /* since the last sweep */
	bool is_nameless; /* it has events in that part, and has yet to be counted as unnamed */
};

static void thread_destroy(void *thread)
{
	free(((struct stored_thread *)thread)->names);
	free(thread);
}

void thread_store_destroy(struct thread_store *store)
{
	map_destroy(&store->threads, thread_destroy);
}

static uint64_t read_clock(const struct thread_store *store)
{
	return clock_ns(CLOCK_MONOTONIC) - store->timebase->offset;
}

static struct stored_thread *thread_of(struct thread_store *store, uint64_t writer)
{
	struct stored_thread *thread = map_get(&store->threads, writer);
	if (!thread) {
		map_put(&store->threads, writer, thread = xcalloc(1, sizeof(*thread)));
		thread->ids = thread_ids_of(writer);
		store->has_unsought |= !thread->ids.tid;
	}
	thread->is_active = true;
	return thread;
}

static const struct thread_name *latest_name(const struct stored_thread *thread)
{
	return thread->name_count ? &thread->names[thread->name_count - 1] : NULL;
}

static bool has_ended(const struct stored_thread *thread)
{
	return thread->name_count && latest_name(thread)->is_end;
}

static struct thread_name blank_name(const struct thread_store *store,
				     const struct stored_thread *thread, uint64_t time)
{
	uint64_t writer = thread->ids.writer;
	return (struct thread_name){ time, writer_pid_ns(writer), writer_pid(writer),
				     writer_tid(writer), .user = store->uid };
}

static void add_name(struct thread_store *store, struct stored_thread *thread,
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
	if (thread->part == store->symbolizer->part + 1)
		output_add_name(store->symbolizer->output, name);
}

static void add_end(struct thread_store *store, struct stored_thread *thread, uint64_t time)
{
	struct thread_name end = blank_name(store, thread, time);
	end.is_end = true;
	add_name(store, thread, &end);
}

void thread_store_add(struct thread_store *store, const struct name_entry *entry)
{
	struct stored_thread *thread = thread_of(store, entry->writer);
	struct thread_name name = blank_name(store, thread, MIN(entry->time, read_clock(store)));
	memcpy(name.process, entry->process, NAME_SIZE);
	memcpy(name.thread, entry->thread, NAME_SIZE);
	// An exec keeps the ids, but ends all that the thread was doing.
	if (entry->time > thread->announced_at) {
		if (thread->announced_at && entry->program != thread->program)
			add_end(store, thread, name.time - MIN(name.time, EXEC_NS_LEAST));
		thread->announced_at = entry->time;
		thread->program = entry->program;
	}
	add_name(store, thread, &name);
	// In another namespace, the same ids may now be those of another thread.
	struct thread_ids ids = thread_ids_of(entry->writer);
	if (!ids.tid && !has_ended(thread)) {
		thread->ids = ids;
		thread->was_sought = false;
		store->has_unsought = true;
	}
}

void thread_store_use(struct thread_store *store, uint64_t writer)
{
	struct stored_thread *thread = thread_of(store, writer);
	if (thread->part == store->symbolizer->part + 1)
		return;
	thread->part = store->symbolizer->part + 1;
	thread->is_nameless = true;
	for (size_t i = 0; i < thread->name_count; i++) {
		output_add_name(store->symbolizer->output, &thread->names[i]);
		thread->is_nameless &= thread->names[i].is_end;
	}
	store->has_nameless |= thread->is_nameless;
}

/* Finds the recorder's own ids for the threads that are in other PID namespaces. */
static void seek_threads(struct thread_store *store)
{
	uint64_t start = read_clock(store);
	struct map sought = { 0 };
	map_for_each (struct stored_thread, thread, &store->threads)
		if (!thread->ids.tid && !thread->was_sought)
			map_put(&sought, thread->ids.writer, &thread->ids);
	threads_search(&sought);
	map_for_each (struct thread_ids, ids, &sought) {
		struct stored_thread *thread = map_get(&store->threads, ids->writer);
		thread->was_sought = true;
		if (!ids->tid && process_would_be_seen(writer_pid_ns(ids->writer)))
			add_end(store, thread, read_clock(store));
	}
	map_destroy(&sought, NULL);
	store->has_unsought = false;
	uint64_t end = read_clock(store);
	store->next_search = end + SEARCH_PAUSE_FACTOR * (end - start);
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

/* After an exec, a program has no buffer until its first event, and a setuid one hides its map. */
static bool has_lost_buffers(uint32_t pid)
{
	scoped_free char *maps = file_read_system("/proc/%u/maps", pid);
	return !maps || !strstr(maps, "/" RUNDIR_BUFFER_PREFIX);
}

static void read_name(struct thread_store *store, struct stored_thread *thread)
{
	const struct thread_ids *ids = &thread->ids;
	const struct thread_name *old = latest_name(thread);
	struct thread_name name = blank_name(store, thread, 0);
	if (!ids->tid || has_ended(thread) || !read_comm(ids->pid, ids->tid, name.thread) ||
	    (old && strcmp(old->thread, name.thread) == 0))
		return;
	// A sandbox without /proc cannot know its namespace, and its low ids are kernel threads'
	// here.
	struct proc_stat stat;
	if (ids->pid == ids->tid && proc_stat_read(ids->pid, &stat) && stat.is_kernels)
		return;
	// The time comes first, so that an end is before any event of the new program.
	name.time = read_clock(store);
	bool is_new_program = old && ids->pid == ids->tid && has_lost_buffers(ids->pid);
	if (old && ids->pid != ids->tid)
		memcpy(name.process, old->process, sizeof(name.process));
	else
		read_comm(ids->pid, ids->pid, name.process);
	if (is_new_program)
		add_end(store, thread, name.time);
	add_name(store, thread, &name);
	store->renamed_at[name.tid % RENAME_SLOTS] = name.time;
}

void thread_store_complete(struct thread_store *store)
{
	if (!store->has_nameless)
		return;
	store->has_nameless = false;
	if (store->has_unsought)
		seek_threads(store);
	map_for_each (struct stored_thread, thread, &store->threads) {
		if (thread->is_nameless)
			read_name(store, thread);
		if (thread->is_nameless)
			output_count_unnamed(store->symbolizer->output);
		thread->is_nameless = false;
	}
}

void thread_store_poll(struct thread_store *store)
{
	if (store->has_unsought && read_clock(store) >= store->next_search)
		seek_threads(store);
	const struct map *threads = &store->threads;
	for (size_t slots = 0, polled = 0; slots < threads->capacity && polled < POLLED_AT_ONCE;
	     slots++) {
		struct stored_thread *thread =
			threads->entries[store->next_slot++ % threads->capacity].value;
		if (!thread || !thread->ids.tid || has_ended(thread))
			continue;
		read_name(store, thread);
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

size_t thread_store_find_ended(struct thread_store *store, bool checks_zombies)
{
	if (checks_zombies && store->has_unsought)
		seek_threads(store);
	// Looking for zombies is slow, so each call takes a different part of the processes.
	size_t count = 0, parts = store->threads.count / POLLED_AT_ONCE + 1;
	size_t part = store->searches_for_ends++ % parts;
	map_for_each (struct stored_thread, thread, &store->threads) {
		if (thread->ids.tid && !has_ended(thread) &&
		    is_gone(&thread->ids, checks_zombies || thread->ids.pid % parts == part))
			add_end(store, thread, read_clock(store));
		count += thread->name_count - (thread->name_count && thread->ids.tid);
	}
	return count;
}

void thread_store_keep(struct thread_store *store, uint64_t writer, uint64_t first, uint64_t last)
{
	struct stored_thread *thread = map_get(&store->threads, writer);
	if (!thread)
		return;
	thread->kept_from = thread->kept_until ? MIN(thread->kept_from, first) : first;
	thread->kept_until = MAX(thread->kept_until, last);
}

/* A name holds until the next one, and an end belongs with the name before it. */
static void drop_former_names(struct stored_thread *thread, uint64_t horizon)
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
static bool is_unseen(const struct stored_thread *thread)
{
	return thread->was_sought && !thread->ids.tid && !has_ended(thread);
}

size_t thread_store_sweep(struct thread_store *store, uint64_t horizon)
{
	size_t unseen = 0;
	map_for_each (struct stored_thread, thread, &store->threads)
		unseen += is_unseen(thread);

	struct map kept = { 0 };
	size_t count = 0;
	map_for_each (struct stored_thread, thread, &store->threads) {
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
	map_destroy(&store->threads, NULL);
	store->threads = kept;
	return count;
}
