/*
 * Lists the tasks that have appeared in /proc since the last look, which is the last call of
 * new_tasks_list(). The cost grows with their number, and not with the number of processes on the
 * machine.
 *
 * The kernel hands out ids in rising order, and /proc/loadavg shows the latest. So the new tasks
 * are those with the ids between two readings. Whenever that cannot be relied on, as when the ids
 * have wrapped around, all of /proc is listed instead.
 */
#pragma once

#include <stdbool.h>

#include "base/units.h"

/* A zeroed struct has not looked yet. */
struct new_tasks {
	uint32_t last_id;     /* the latest id that the kernel had handed out at the last look */
	size_t process_count; /* how many processes the last whole listing had */
	/*
	 * A fork takes its id before its task appears. These ids had no task at the last look, so
	 * the next look tries them again.
	 */
	struct number_list awaited;
	/*
	 * When the machine's count of forks was last read, that count, and `last_id` at the time.
	 */
	uint64_t checked_at, checked_forks;
	uint32_t checked_id;
};

/* Frees the memory, and zeroes `tasks`. If it is used again, it begins by listing all processes. */
void new_tasks_destroy(struct new_tasks *tasks);

/*
 * Adds to `ret` the id of each process that has begun since the last look and still exists, and
 * perhaps those of new threads. Returns true if it has added all processes instead.
 */
bool new_tasks_list(struct new_tasks *tasks, struct number_list *ret);
