/*
 * Finds the recorder's pid for a process in another PID namespace, by the pid that the process has
 * there. Each process is read from /proc once, so a search costs no walk of /proc. An answer is
 * checked before it is given, so it is never that of an earlier process with the same ids.
 */
#pragma once

#include "base/map.h"
#include "target/new_tasks.h"

/* A zeroed index is empty. */
struct pid_index {
	struct new_tasks new_tasks;
	struct map namespaces; /* each namespace's processes, by its inode */
	/* The processes that hid their namespace when they were read, and may show it later. */
	struct hidden_process *hidden;
	size_t hidden_count;
	size_t added; /* how many processes were added since all of /proc was last listed */
};

/* Frees the memory, and leaves the index empty and ready to be used again. */
void pid_index_destroy(struct pid_index *index);

/* Adds the processes that have begun since the last call. */
void pid_index_update(struct pid_index *index);

/*
 * Returns the pid of the process that is `inner_pid` in the namespace `pid_ns`. Returns 0 if that
 * process has ended, cannot be seen, or began after the last update.
 */
uint32_t pid_index_find(struct pid_index *index, uint32_t pid_ns, uint32_t inner_pid);

/*
 * Returns the pids that were added to the namespace `pid_ns` since the last such call, without
 * checking them. The caller frees the items.
 */
struct number_list pid_index_take_added(struct pid_index *index, uint32_t pid_ns);
