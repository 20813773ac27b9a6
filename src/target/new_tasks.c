#include "target/new_tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "runtime/shm/proc.h"

/* No machine forks fast enough to go through all its ids in this time. */
#define LAP_TIME_MIN (10 * NS_PER_MS)

enum {
	/* The most forks that are taken to be under way at one time. */
	OVERLAP_MAX = 128,
	/* Trying an id costs far less than all that a caller does with a listed process. */
	TRIES_PER_PROCESS = 8,
};

void new_tasks_destroy(struct new_tasks *tasks)
{
	free(tasks->awaited.items);
	*tasks = (struct new_tasks){ 0 };
}

/* Returns the latest id that the kernel has handed out in our PID namespace, or 0. */
static uint32_t read_last_id(void)
{
	// In a container, lxcfs may replace the file with one that lags by seconds.
	struct statfs info;
	if (statfs("/proc/loadavg", &info) < 0 || info.f_type != PROC_SUPER_MAGIC)
		return 0;
	scoped_free char *line = file_read_system("/proc/loadavg");
	const char *last = line ? strrchr(line, ' ') : NULL;
	return last ? strtoul(last, NULL, 10) : 0;
}

/* Returns how many tasks the machine has created, or 0. */
static uint64_t read_fork_count(void)
{
	static const char key[] = "\nprocesses ";
	scoped_free char *lines = file_read_system("/proc/stat");
	const char *at = lines ? strstr(lines, key) : NULL;
	return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

/* Returns whether there may have been more forks than the ids up to `last_id` account for. */
static bool may_have_wrapped(struct new_tasks *tasks, uint32_t last_id)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	bool went_back = last_id < tasks->last_id;
	// /proc/stat is slow to read on a machine with many CPUs.
	if (!went_back && now < tasks->checked_at + LAP_TIME_MIN)
		return false;
	uint64_t forks = read_fork_count();
	bool has_more_forks = forks - tasks->checked_forks >
			      last_id - tasks->checked_id + OVERLAP_MAX;
	tasks->checked_at = now;
	tasks->checked_forks = forks;
	tasks->checked_id = last_id;
	return went_back || !forks || has_more_forks;
}

static bool has_task(uint32_t id)
{
	return kill((pid_t)id, 0) == 0 || errno != ESRCH;
}

/*
 * A fork takes its id first, and may then wait for long before its task exists. F_SETOWN accepts
 * any id that is taken, and has no effect on a descriptor that sends no signals.
 */
static bool is_taken(int fd, uint32_t id)
{
	return fcntl(fd, F_SETOWN, id) == 0 || errno != ESRCH;
}

/*
 * Adds `id` to `found` if it has a task, or else to the awaited ids if it may yet get one. For an
 * instant, a fork's id is the latest and still not taken, so a new id is always tried twice.
 */
static void try_id(struct new_tasks *tasks, int fd, uint32_t id, bool is_new,
		   struct number_list *found)
{
	bool taken = is_taken(fd, id);
	if (taken && has_task(id))
		*array_push(found->items, found->count) = id;
	else if (taken || is_new)
		*array_push(tasks->awaited.items, tasks->awaited.count) = id;
}

bool new_tasks_list(struct new_tasks *tasks, struct number_list *ret)
{
	scoped_fd int fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint32_t last_id = read_last_id();
	bool lists_all = may_have_wrapped(tasks, last_id) || !tasks->last_id ||
			 last_id - tasks->last_id >
				 TRIES_PER_PROCESS * tasks->process_count + OVERLAP_MAX;

	// A listing lacks the forks that are under way too, so the latest ids are tried before it.
	uint32_t after = lists_all ? last_id - MIN(last_id, OVERLAP_MAX) : tasks->last_id;
	struct number_list awaited = tasks->awaited;
	tasks->awaited = (struct number_list){ 0 };
	for (size_t i = 0; i < awaited.count; i++)
		if (awaited.items[i] <= after || awaited.items[i] > last_id)
			try_id(tasks, fd, awaited.items[i], false, ret);
	free(awaited.items);
	for (uint32_t id = after + 1; id <= last_id; id++)
		try_id(tasks, fd, id, true, ret);
	tasks->last_id = last_id;
	if (!lists_all)
		return false;

	scoped_dir DIR *listing = dir_open(fd, ".");
	tasks->process_count = 0;
	for (uint32_t pid; (pid = dir_next_id(listing)); tasks->process_count++)
		*array_push(ret->items, ret->count) = pid;
	tasks->last_id = listing ? last_id : 0;
	return true;
}
