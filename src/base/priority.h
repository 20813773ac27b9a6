/*
 * Sets the scheduling priority of the threads that move events from the rings to the disk. These
 * are the process's main thread, and the threads that have joined.
 *
 *  - At a light load they have the priority that the process was started with. A background thread
 *    also has the batch policy, so that waking it preempts nothing.
 *  - While the priority is raised, they have the lowest nice value that the process is allowed, and
 *    a short time slice. Their policy is never a real-time one, so real-time threads outrank them.
 *  - A process that was started with a positive nice value, or with a policy of the user's choice,
 *    is never raised.
 *  - No child process inherits a raised priority.
 *
 * Any thread may call these functions.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A thread that has joined. Only this module uses the members. */
struct priority_member {
	pid_t tid;
	int usual_policy;
	struct priority_member *next;
};

/* Has the calling thread follow the priority. It must call priority_leave() before it ends. */
void priority_join(struct priority_member *member, bool is_background);
void priority_leave(struct priority_member *member);

/* Raises the priority for the next second. `now` is the time by CLOCK_MONOTONIC. */
void priority_raise(uint64_t now);
/* Lowers the priority if a second has passed since the last priority_raise(). */
void priority_lower_if_due(uint64_t now);
