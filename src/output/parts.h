/* The chunks or snapshots of a recording, of which the oldest are deleted to keep within a size. */
#pragma once

#include <stdint.h>

#include "sink/directory.h"
#include "sink/retention.h"

/* Set the first members, and zero the rest. */
struct parts {
	const struct directory *top;
	const char *prefix;
	uint64_t max_size; /* or 0 */
	struct retention *retention;

	unsigned made;
	uint64_t extended_size; /* to which the open chunk's packets may grow, or 0 */
	bool lacks_inodes; /* the disk has been short of inodes, so smaller chunks would not help */
	uint64_t disk_room; /* the parts' size plus the free space, when that was last measured */
	uint64_t failures_seen; /* how often the disk had been full by then */
};

/* The directory must be destroyed after a failure too. */
struct error *parts_begin(struct parts *parts, struct directory *ret);
/* Measures the open part, and deletes old parts until it fits. Returns false if it does not. */
bool parts_fit(struct parts *parts, const struct directory *directory);
/* The part may be deleted from now on. */
void parts_end(struct parts *parts, const struct directory *directory, uint64_t events);
/* Instead of parts_end(), removes a part that could not be set up. */
void parts_abandon(struct parts *parts, const struct directory *directory);

/* Returns how large the recording can be now: max_size, or less on a disk that lacks the room. */
uint64_t parts_measure_capacity(struct parts *parts);
/* Returns the same for parts that have a max_size, without asking the disk again. */
uint64_t parts_capacity(const struct parts *parts);
/* Returns whether the open chunk should end, given its packets and what it has yet to get. */
bool parts_chunk_is_full(const struct parts *parts, uint64_t packet_bytes, uint64_t owed_bytes);
/*
 * Lets the open chunk's packets grow to twice their present size, but to no more than a quarter of
 * the capacity. Returns false if the chunk is full even so.
 */
bool parts_extend_chunk(struct parts *parts, uint64_t packet_bytes, uint64_t owed_bytes);
/* Returns the room that the top directory itself takes. */
uint64_t parts_overhead(const struct parts *parts);
