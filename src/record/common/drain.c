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

void drain_add_ring(struct drain *drain, struct ring_cursor *cursor)
{
	if (cursor->head == cursor->tail)
		return;
	// A notifying recorder also prints and runs actions, which deserve no higher priority.
	if (drain->recording->rules->mode == RECORDER_RECORDS)
		ring_cursor_check_load(cursor);
	*array_push(drain->rings, drain->ring_count) = cursor;
	drain->bytes += cursor->head - cursor->tail;
}

void drain_repeat_within(struct drain *drain, uint64_t ns)
{
	drain->repeat_within = drain->repeat_within ? MIN(drain->repeat_within, ns) : ns;
}

static bool take_slice(struct ring_cursor *ring, struct ring_slice slice)
{
	return slice.size && ring->ops->take(ring, slice.size);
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
	for (size_t i = 0; i < drain->ring_count; i++) {
		struct ring_cursor *ring = drain->rings[i];
		while (room) {
			struct ring_slice slice = ring->ops->find_slice(ring, room, until);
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

/*
 * Is called before each packet, to keep the recording within its size. Returns true if the open
 * chunk was full, in which case it may have taken records from any listed ring.
 */
static bool enforce_size_limit(struct drain *drain)
{
	struct recording *recording = drain->recording;
	if (!output_should_rotate(recording->output,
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
		drain->rings[i]->next =
			drain->rings[i]->ops->find_slice(drain->rings[i], size, UINT64_MAX);
}

/* Slices are compared by their last events, so that the newest event of all is written last. */
static struct ring_cursor *find_oldest(struct drain *drain)
{
	struct ring_cursor *oldest = NULL;
	for (size_t i = 0; i < drain->ring_count; i++) {
		struct ring_cursor *ring = drain->rings[i];
		if (ring->next.size && (!oldest || ring->next.time < oldest->next.time))
			oldest = ring;
	}
	return oldest;
}

uint64_t drain_disorder_max(const struct recording *recording)
{
	// The rest of the room for catching up is for kernel rings that have held records back.
	return output_catch_up_room(recording->output) / 4;
}

void drain_merge(struct drain *drain)
{
	const struct output *output = drain->recording->output;
	if (!output_deletes_chunks(output) || drain->ring_count < 2)
		return;
	uint64_t disorder = drain_disorder_max(drain->recording);
	// A thorough drain may be the last. If its newest event came first, catching up with that
	// would take all the others, and begin a chunk that stays empty.
	if (drain->bytes <= disorder && !drain->is_thorough)
		return;

	uint64_t slice_size = MAX(disorder / drain->ring_count, SLICE_SIZE_MIN);
	find_next_slices(drain, slice_size);
	struct ctf_stream *open = drain->rings[0]->stream;
	for (struct ring_cursor *ring; (ring = find_oldest(drain));) {
		// A stream holds one of the spool's few blocks until it is flushed.
		if (open != ring->stream)
			ctf_stream_flush(open);
		if (enforce_size_limit(drain)) {
			find_next_slices(drain, slice_size);
			if (!(ring = find_oldest(drain)))
				break;
		}
		open = ring->stream;
		ring->next = take_slice(ring, ring->next) ?
				     ring->ops->find_slice(ring, slice_size, UINT64_MAX) :
				     (struct ring_slice){ 0 };
	}
	ctf_stream_flush(open);
}

bool drain_ring(struct drain *drain, struct ring_cursor *cursor, bool takes_all)
{
	if (drain->leaves_rings && !takes_all && !cursor->needs_main_thread)
		return true;
	// A thread may change its name in these records, and then change it back to a noted one.
	thread_notes_clear(&cursor->notes);
	uint64_t left_over = takes_all ? 0 : cursor->head % cursor->packet_size;
	bool is_ready = true;
	while (is_ready && cursor->head - cursor->tail > left_over) {
		enforce_size_limit(drain);
		uint64_t size = cursor->ops->measure_packet(cursor);
		is_ready = size ? cursor->ops->take(cursor, size) :
				  cursor->head - cursor->tail <= left_over;
	}
	ctf_stream_flush(cursor->stream);
	cursor->needs_main_thread = !is_ready;
	return is_ready;
}
