#include "record/common/drain.h"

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

static struct ring_slice find_slice(const struct waiting_ring *ring, uint64_t size, uint64_t until)
{
	return ring->reader->find_slice(ring->owner, ring->index, size, until);
}

static bool take_slice(const struct waiting_ring *ring, struct ring_slice slice)
{
	return slice.size && ring->reader->take(ring->owner, ring->index, slice.size);
}

/*
 * Adds to the open chunk the records that are no later than its last event. Returns false if a ring
 * holds some of them back.
 */
static bool catch_up(struct drain *drain)
{
	struct output *output = drain->recording->output;
	uint64_t until = output_flush_chunk(output);
	// An application can write any times, and must not be able to make a chunk of any size.
	uint64_t room = until ? output_catch_up_room(output) : 0;
	bool is_held_back = false;
	for (struct waiting_ring *ring = drain->rings; ring < drain->rings + drain->ring_count;
	     ring++) {
		while (room) {
			struct ring_slice slice = find_slice(ring, room, until);
			if (!take_slice(ring, slice)) {
				is_held_back |= slice.size != 0;
				break;
			}
			room -= MIN(slice.size, room);
		}
		ctf_stream_flush(ring->stream);
	}
	return !is_held_back;
}

bool drain_enforce_size_limit(struct drain *drain)
{
	struct recording *recording = drain->recording;
	if (!output_make_room(recording->output,
			      symbolizer_owed_bytes(&recording->state.symbolizer)))
		return false;
	if (!catch_up(drain)) {
		if (output_extend_chunk(recording->output,
					symbolizer_owed_bytes(&recording->state.symbolizer)))
			return true;
		recording->is_ending_chunk = true;
		catch_up(drain);
		recording->is_ending_chunk = false;
	}
	recording_close_part(recording);
	recording_open_part(recording);
	return true;
}

static void find_next_slices(struct drain *drain, uint64_t size)
{
	for (size_t i = 0; i < drain->ring_count; i++)
		drain->rings[i].next = find_slice(&drain->rings[i], size, UINT64_MAX);
}

/* Slices are compared by their last events, so that the newest event of all is written last. */
static struct waiting_ring *find_oldest(struct drain *drain)
{
	struct waiting_ring *oldest = NULL;
	for (struct waiting_ring *ring = drain->rings; ring < drain->rings + drain->ring_count;
	     ring++)
		if (ring->next.size && (!oldest || ring->next.time < oldest->next.time))
			oldest = ring;
	return oldest;
}

void drain_merge(struct drain *drain)
{
	const struct output *output = drain->recording->output;
	if (!output_deletes_chunks(output) || drain->ring_count < 2)
		return;
	// The rest of that room is for kernel rings that have held records back.
	uint64_t disorder = output_catch_up_room(output) / 4;
	// A thorough drain may be the last. If its newest event came first, catching up with that
	// would take all the others, and begin a chunk that stays empty.
	if (drain->bytes <= disorder && !drain->is_thorough)
		return;

	uint64_t slice_size = MAX(disorder / drain->ring_count, SLICE_SIZE_MIN);
	find_next_slices(drain, slice_size);
	struct ctf_stream *open = drain->rings->stream;
	for (struct waiting_ring *ring; (ring = find_oldest(drain));) {
		// A stream holds one of the spool's few blocks until it is flushed.
		if (open != ring->stream)
			ctf_stream_flush(open);
		if (drain_enforce_size_limit(drain)) {
			find_next_slices(drain, slice_size);
			if (!(ring = find_oldest(drain)))
				break;
		}
		open = ring->stream;
		ring->next = take_slice(ring, ring->next) ?
				     find_slice(ring, slice_size, UINT64_MAX) :
				     (struct ring_slice){ 0 };
	}
	ctf_stream_flush(open);
}
