/*
 * One pass that moves the events in a session's rings to its trace. Each inlet first lists its
 * rings, and then empties them one after another, which is the fastest order.
 *
 * A size limit deletes whole chunks, so a chunk must hold one stretch of time from all the rings.
 * Before a chunk ends, the other rings therefore catch up with its last event. Rings that hold too
 * much for that are merged by time from the start.
 */
#pragma once

#include "record/common/recording.h"

/* The next few records of a ring. */
struct ring_slice {
	uint64_t size; /* in bytes; 0 if no record is ready */
	uint64_t time; /* of the last record */
};

/*
 * Applications' rings and the kernel's have different records, so each kind has its own reader. Its
 * functions get the inlet that owns the ring, and the ring's index in that inlet.
 */
struct ring_reader {
	/*
	 * Finds about `size` bytes of the ring's oldest records, without taking them. It stops
	 * sooner at the end of a packet, or at a record whose time is after `until`.
	 */
	struct ring_slice (*find_slice)(void *owner, uint32_t index, uint64_t size, uint64_t until);
	/* Writes the next `size` bytes of records. Returns false if it had to stop sooner. */
	bool (*take)(void *owner, uint32_t index, uint64_t size);
};

struct waiting_ring {
	const struct ring_reader *reader;
	void *owner;
	uint32_t index;
	struct ctf_stream *stream;
	struct ring_slice next; /* during a merge */
};

struct drain {
	struct recording *recording;
	bool is_thorough; /* it also takes the packets that are not yet full */
	struct waiting_ring *rings;
	size_t ring_count;
	uint64_t bytes; /* that wait in those rings */
};

void drain_destroy(struct drain *drain);
/* Lists a ring, unless no bytes wait in it. */
void drain_add_ring(struct drain *drain, struct waiting_ring ring, uint64_t bytes);
/*
 * Under a size limit, writes the listed rings' records oldest first, if they are many or the drain
 * is thorough. The inlets then write whatever it has left.
 */
void drain_merge(struct drain *drain);
/*
 * Call this before each packet, to keep the recording within its size. Returns true if the open
 * chunk was full. It may then have taken records from any listed ring.
 */
bool drain_enforce_size_limit(struct drain *drain);
