/* The CPUs that a session has rings for. */
#pragma once

#include <sched.h>

#include "base/units.h"
#include "runtime/shm/buffer.h"

#define TOTAL_SIZE_DEFAULT_MAX (128 * MIB)

/* Appends the CPUs of a list in sysfs, such as "online". */
void read_cpu_list(const char *which, struct numbers *cpus);

struct cpu_set {
	cpu_set_t parts[CPU_LIMIT / CPU_SETSIZE];
};

static inline bool cpu_set_has(const struct cpu_set *set, uint32_t cpu)
{
	return CPU_ISSET_S(cpu, sizeof(set->parts), set->parts);
}

void cpu_set_add_online(struct cpu_set *set);
/* Adds the CPUs that a thread may run on now. 0 is the calling thread. */
void cpu_set_add_affinity(struct cpu_set *set, pid_t thread);
/* Adds the CPUs that this process could widen its affinity to. */
void cpu_set_add_cpuset(struct cpu_set *set);

/* Returns a size for each of so many rings, which keeps them within total and a share of room. */
uint64_t default_ring_size(size_t rings, uint64_t total, uint64_t room);
/* wanted is empty for all that are online. A size of 0 chooses one that suits the room. */
struct error *geometry_plan(struct geometry *geometry, const struct numbers *wanted, uint64_t size,
			    uint64_t room);

/*
 * Returns once every restartable sequence that was in progress has ended. It runs on each
 * traced CPU, which aborts the sequence there, and waits for the CPUs on which it cannot run.
 */
void await_restartable_sequences(const struct geometry *geometry);

/* A tour is a thread that runs once on each traced CPU, as far as it is allowed. */
struct cpu_tour;
typedef void cpu_visitor(void *argument, uint32_t cpu);

/* visit, which may be NULL, is called on each CPU that is reached. The geometry must outlast the
 * tour. Returns NULL if no thread can be started. */
struct cpu_tour *cpu_tour_start(const struct geometry *geometry, cpu_visitor *visit,
				void *argument);
/* Waits a short while for the tour, and frees it. Returns whether it reached every CPU. */
bool cpu_tour_finish(struct cpu_tour *tour);
