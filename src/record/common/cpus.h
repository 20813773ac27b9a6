/*
 * Finds the CPUs that a recorder needs rings for, chooses the size of those rings, and runs a
 * thread on each of the CPUs when writers there must be waited for.
 */
#pragma once

#include <sched.h>

#include "base/units.h"
#include "runtime/shm/buffer.h"

/* The most memory that the rings of one buffer take together, unless the user chooses a size. */
#define TOTAL_SIZE_DEFAULT_MAX (128 * MIB)

/*
 * Appends the CPUs of the sysfs list `which`, such as "online", to `cpus`. If the list cannot be
 * read, it appends all configured CPUs.
 */
void read_cpu_list(const char *which, struct number_list *cpus);

/* A set with room for CPU_LIMIT CPUs. A zeroed set is empty. */
struct cpu_set {
	cpu_set_t parts[CPU_LIMIT / CPU_SETSIZE];
};

static inline bool cpu_set_has(const struct cpu_set *set, uint32_t cpu)
{
	return CPU_ISSET_S(cpu, sizeof(set->parts), set->parts);
}

void cpu_set_add_online(struct cpu_set *set);
/* Adds the CPUs that `thread` may run on now. A `thread` of 0 is the calling thread. */
void cpu_set_add_affinity(struct cpu_set *set, pid_t thread);
/* Adds the CPUs of this process's cpuset, which are all that it could widen its affinity to. */
void cpu_set_add_cpuset(struct cpu_set *set);

/*
 * Returns the default size for each of `rings` rings. Together the rings stay within `total` bytes,
 * unless each would then be too small for the largest event. They also stay within a quarter of the
 * `room` bytes of free space, unless each would then be below the minimum size.
 */
uint64_t default_ring_size(size_t rings, uint64_t total, uint64_t room);
/*
 * Fills in which CPUs get rings, and the rings' size. `wanted` lists the CPUs to trace, or is empty
 * for all that are online. `size` is rounded up to a power of two; if it is 0, a default is chosen
 * that suits `room` bytes of free space.
 */
struct error *geometry_plan(struct buffer_geometry *geometry, const struct number_list *wanted,
			    uint64_t size, uint64_t room);

/*
 * Returns once every restartable sequence that was in progress on a traced CPU has ended. It runs
 * on each of those CPUs, which aborts any sequence there. If it cannot run on one of them, it
 * sleeps for long enough that any sequence has ended.
 */
void await_restartable_sequences(const struct buffer_geometry *geometry);

/* A tour is a thread that runs once on each traced CPU, skipping any that it may not use. */
struct cpu_tour;
typedef void cpu_visitor(void *argument, uint32_t cpu);

/*
 * Starts a tour of the CPUs in `geometry`, which must outlast the tour. `visit`, unless it is NULL,
 * is called on each CPU that is reached. Returns NULL if no thread can be started.
 */
struct cpu_tour *cpu_tour_start(const struct buffer_geometry *geometry, cpu_visitor *visit,
				void *argument);
/*
 * Waits a short while for a tour, which may be NULL, then ends and frees it. Returns whether the
 * tour reached every CPU.
 */
bool cpu_tour_finish(struct cpu_tour *tour);
