#include "session/drain.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/units.h"

/* A slice can become a packet of the trace, whose header must stay a small part of it. */
#define SLICE_SIZE_MIN (4 * KIB)

void drain_destroy(struct drain *drain)
{
	free(drain->rings);
}

void drain_add_ring(struct drain *drain, struct waiting_ring ring, uint64_t bytes)
{
	if (!bytes)
		return;
	*array_push(drain->rings, drain->ring_count) = ring;
	drain->bytes += bytes;
}

static bool find_next_slice(struct waiting_ring *ring, uint64_t size)
{
	return ring->reader->find_slice(ring->inlet, ring->index, size, &ring->next);
}

static void remove_ring(struct drain *drain, struct waiting_ring *ring)
{
	*ring = drain->rings[--drain->ring_count];
}

/* Slices are compared by their last events, so that the newest event of all is written last. */
static struct waiting_ring *find_oldest(struct drain *drain)
{
	struct waiting_ring *oldest = drain->rings;
	for (struct waiting_ring *ring = oldest; ring < drain->rings + drain->ring_count; ring++)
		if (ring->next.time < oldest->next.time)
			oldest = ring;
	return oldest;
}

void drain_merge(struct drain *drain, uint64_t allowed_disorder)
{
	if (drain->ring_count < 2 || drain->bytes <= allowed_disorder)
		return;
	uint64_t slice_size = MAX(allowed_disorder / drain->ring_count, SLICE_SIZE_MIN);
	for (size_t i = drain->ring_count; i-- > 0;)
		if (!find_next_slice(&drain->rings[i], slice_size))
			remove_ring(drain, &drain->rings[i]);

	struct ctf_stream *open = NULL;
	while (drain->ring_count) {
		struct waiting_ring *ring = find_oldest(drain);
		// A stream holds one of the spool's few blocks until it is flushed.
		if (open && open != ring->stream)
			ctf_stream_flush(open);
		open = ring->stream;
		if (!ring->reader->take(ring->inlet, ring->index, ring->next.end) ||
		    !find_next_slice(ring, slice_size))
			remove_ring(drain, ring);
	}
	if (open)
		ctf_stream_flush(open);
}
