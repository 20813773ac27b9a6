/*
 * What applications and recorders both read from /proc, to agree on who is who and on the time.
 * PID 0 is the caller. All of it is safe in signal handlers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* /proc counts in these, whatever the kernel's own tick. */
#define NS_PER_TICK 10000000

struct proc_stat {
	uint32_t pid;
	uint32_t parent;
	uint64_t start; /* ticks since boot, in the caller's time namespace */
	bool ended;	/* a zombie with no thread left */
	bool is_kernels;
};

bool proc_stat_read(uint32_t pid, struct proc_stat *ret);
/* The inode of a namespace, such as "pid", or 0 if it is not known. */
uint32_t proc_namespace(uint32_t pid, const char *kind);
/* The same for the calling thread, which can have namespaces of its own. */
uint32_t proc_thread_namespace(const char *kind);

/* Whether the caller is in or below a cgroup, given as its line of /proc/self/cgroup. */
bool proc_in_cgroup(const char *line, uint32_t length);

/* How far the caller's clocks are ahead of the kernel's, in nanoseconds. */
struct time_offsets {
	int64_t monotonic;
	int64_t boottime;
};

/* Leaves offsets as they were if it cannot tell. */
void proc_time_offsets(struct time_offsets *offsets);
