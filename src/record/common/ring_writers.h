/*
 * Finds the threads that have records in a flight recorder's ring, so that the recorder can keep
 * their names and mappings and drop all others. The ring is read in place while writers go on. What
 * they overwrite meanwhile reads as nonsense, which at worst keeps something for one sweep longer.
 */
#pragma once

#include "base/map.h"
#include "record/common/timebase.h"
#include "runtime/shm/buffer.h"

struct ring_writer {
	uint64_t writer;
	uint64_t first, last; /* the times of its records */
	uint32_t machine_pid; /* its process in the initial PID namespace, or 0 */
};

/* All zeros is empty. */
struct ring_writers {
	struct map by_writer;
	struct ring_writer *latest;
};

void ring_writers_destroy(struct ring_writers *users);

/* Adds those of an application's ring, from a position on. */
void ring_writers_scan(struct ring_writers *users, const struct ring *ring,
		       const struct ring_place *place, uint64_t from, struct timebase *timebase);

struct hooks;
struct kernel_memory;
struct kernel_ring;
/* Adds those of a ring of the kernel's. Returns the time up to which it has seen all records. */
uint64_t ring_writers_scan_kernel(struct ring_writers *users, const struct kernel_memory *memory,
				  const struct kernel_ring *ring, const struct hooks *hooks);
