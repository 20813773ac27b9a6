/*
 * Reads from /proc what applications and recorders both need, in order to agree on the identity of
 * a process and on the time. A `pid` of 0 means the calling process. Every function here is safe in
 * signal handlers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The length of the clock tick in which /proc reports times, whatever the kernel's own tick. */
#define NS_PER_TICK 10000000

/* The fields of /proc/PID/stat that weft uses. */
struct proc_stat {
	uint32_t pid;
	uint32_t parent;
	uint64_t start; /* when it started, in ticks since boot, in the caller's time namespace */
	bool ended;	/* the process is a zombie with no thread left */
	bool is_kernel_thread;
};

/* Reads /proc/PID/stat. Returns false if the process is gone or the file cannot be read. */
bool proc_stat_read(uint32_t pid, struct proc_stat *ret);
/* Returns the inode of a process's namespace of a `kind` such as "pid", or 0 if unknown. */
uint32_t proc_namespace(uint32_t pid, const char *kind);
/*
 * Returns the inode of the calling thread's namespace of a `kind` such as "net", or 0 if unknown. A
 * thread can have other namespaces than its process.
 */
uint32_t proc_thread_namespace(const char *kind);

/*
 * Returns whether the calling process is in or below a cgroup. `line` names the cgroup as
 * /proc/self/cgroup would, as in "0::/system.slice".
 */
bool proc_in_cgroup(const char *line, uint32_t length);

/* How far the clocks of the caller's time namespace are ahead of the kernel's, in nanoseconds. */
struct time_offsets {
	int64_t monotonic;
	int64_t boottime;
};

/* Reads the offsets of the caller's time namespace. Leaves `offsets` unchanged if it cannot. */
void proc_time_offsets(struct time_offsets *offsets);
