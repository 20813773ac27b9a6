/*
 * The set of threads that have records in one ring of a flight recorder. A source fills the set by
 * reading the ring's record headers, and the state store then keeps those threads' names and
 * mappings.
 *
 * The ring is read in place while writers go on. Whatever they overwrite meanwhile reads as
 * nonsense, which at worst keeps some state for one sweep longer.
 */
#pragma once

#include <stdlib.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/memory.h"

struct ring_writer {
	uint64_t writer;      /* the thread's ids, as writer_make() packs them */
	uint64_t first, last; /* the times of the thread's oldest and newest records */
	uint32_t machine_pid; /* the process's id in the initial PID namespace, or 0 if unknown */
};

/* A zeroed set is empty. */
struct ring_writers {
	struct map by_writer;
	struct ring_writer *latest; /* the most recently used entry, which saves most look-ups */
};

static inline void ring_writers_destroy(struct ring_writers *writers)
{
	map_destroy(&writers->by_writer, free);
}

/* Notes that the thread `writer` has a record at `time`. Returns the thread's entry. */
static inline struct ring_writer *ring_writers_add(struct ring_writers *writers, uint64_t writer,
						   uint64_t time)
{
	struct ring_writer *entry = writers->latest;
	if ((!entry || entry->writer != writer) &&
	    !(entry = map_get(&writers->by_writer, writer))) {
		map_put(&writers->by_writer, writer, entry = xcalloc(1, sizeof(*entry)));
		*entry = (struct ring_writer){ writer, .first = time };
	}
	entry->first = MIN(entry->first, time);
	entry->last = MAX(entry->last, time);
	return writers->latest = entry;
}
