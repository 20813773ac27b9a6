/*
 * A drain is one pass that moves the events in a recorder's rings to its trace. Every source first
 * lists its rings. The rings are then emptied one after another, which is the fastest order.
 *
 * A size limit deletes whole chunks, so a chunk must hold one stretch of time from all the rings.
 * So before a chunk ends, it also takes from every ring the records that are no later than its last
 * event. If the rings hold so much that this could overfill the chunk, the drain merges them by
 * time instead of emptying them in turn.
 */
#pragma once

#include "record/common/ring_cursor.h"

/* One pass over the rings. Set the first three members and `watermark`, and zero the rest. */
struct drain {
	struct recording *recording;
	bool is_thorough; /* the drain also takes the packets that are not yet full */
	/* Workers follow the drain, so it takes only the rings that need the main thread. */
	bool leaves_rings;
	struct ring_cursor **rings;
	size_t ring_count;
	uint64_t bytes; /* how many bytes waited in `rings` when they were listed */
	/*
	 * The time up to which the drain takes all events. A source that leaves events in a ring
	 * lowers this to a time before all of them.
	 */
	uint64_t watermark;
	/* If not 0, a source needs another drain within this many nanoseconds. */
	uint64_t repeat_within;
};

void drain_destroy(struct drain *drain);
/* Lists a ring whose `head` has just been loaded, unless no bytes wait in the ring. */
void drain_add_ring(struct drain *drain, struct ring_cursor *cursor);
/* Returns how many bytes the rings may hold if they are to be emptied in any order. */
uint64_t drain_disorder_max(const struct recording *recording);
/*
 * If a size limit deletes chunks, writes the listed rings' records oldest first. It does nothing if
 * the rings hold few bytes, unless the drain is thorough. The sources then write whatever is left.
 */
void drain_merge(struct drain *drain);
/*
 * Writes one ring's records up to its `head`, or without `takes_all` only its full packets. It
 * begins a new chunk whenever the size limit requires one. Returns false if some of those records
 * were not ready, and are still in the ring.
 */
bool drain_ring(struct drain *drain, struct ring_cursor *cursor, bool takes_all);
/* Asks for another drain within `ns` nanoseconds. */
void drain_repeat_within(struct drain *drain, uint64_t ns);
