/*
 * One pass that moves the events in a session's rings to its trace.
 *
 * It is fastest to take the rings one after another. But a size limit deletes what was written
 * first, so one ring's newest events could then be deleted for another's older ones. When the rings
 * hold enough for that, they are merged by time instead.
 */
#pragma once

#include "ctf/writer.h"

/* The next few records of a ring. */
struct ring_slice {
	uint64_t end;  /* their end, as a position in the ring */
	uint64_t time; /* of the last of them */
};

/* How to read one kind of ring. Each function gets the ring's inlet, and its index there. */
struct ring_reader {
	/* Finds a slice of about `size` bytes. Returns false if no record is ready. */
	bool (*find_slice)(void *inlet, uint32_t index, uint64_t size, struct ring_slice *ret);
	/* Writes the records before `end`. Returns false if it had to stop sooner. */
	bool (*take)(void *inlet, uint32_t index, uint64_t end);
};

struct waiting_ring {
	const struct ring_reader *reader;
	void *inlet;
	uint32_t index;
	struct ctf_stream *stream;
	struct ring_slice next;
};

struct drain {
	bool is_thorough; /* it also takes the packets that are not yet full */
	struct waiting_ring *rings;
	size_t ring_count;
	uint64_t bytes; /* that wait in those rings */
};

void drain_destroy(struct drain *drain);
/* Lists a ring, unless no bytes wait in it. */
void drain_add_ring(struct drain *drain, struct waiting_ring ring, uint64_t bytes);
/*
 * Empties the listed rings in the order of time, if they hold more than the bytes that may be
 * written out of order. Otherwise it leaves them to their inlets.
 */
void drain_merge(struct drain *drain, uint64_t allowed_disorder);
