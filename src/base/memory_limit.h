/* Finds how much memory this process may use. */
#pragma once

#include <stdint.h>

/* Returns the bytes of the machine's memory, or the limit of our cgroups if that is less. */
uint64_t memory_limit(void);

/*
 * Returns the lowest limit of the cgroups in `membership` and of their ancestors, or UINT64_MAX.
 * `membership` is the text of /proc/PID/cgroup, and `root` is where the cgroups are mounted.
 */
uint64_t memory_limit_of_cgroups(const char *root, const char *membership);
