/*
 * Reads one ring of an application buffer. The recorder keeps its own size and tail for the ring,
 * and loads each size in a record only once, so nothing that an application writes there can do
 * more than corrupt that user's own events.
 */
#pragma once

#include "record/common/drain.h"
#include "record/user/sigbus_guard.h"
#include "record/user/transcode.h"

struct app_ring {
	struct ring_cursor cursor; /* `cursor.stream` is NULL if the ring has no memory */
	struct recording *recording;
	struct ring *shared; /* the ring's control words in the buffer */
	struct ring_view place;
	/* Protects the recorder if the buffer's file is truncated. */
	const struct sigbus_guard *guard;
	struct app_transcoder *transcoder;
	struct app_stream stream_state;
	uint64_t prepared; /* how many of the ring's bytes app_ring_prepare() has covered */
	uint64_t owner;	   /* the writer that held a locked ring at the last app_ring_reclaim() */
};

/*
 * Prepares a ring for reading into `stream`. First set the members from `recording` to
 * `transcoder`.
 */
void app_ring_open(struct app_ring *ring, struct ctf_stream *stream, uint32_t cpu);

/*
 * Has the kernel zero the ring's pages up to the position `end`, unless it has already. A writer
 * then maps sixteen pages with each fault, instead of zeroing and mapping one. Draining the ring
 * keeps some way ahead of its writers.
 */
void app_ring_prepare(struct app_ring *ring, uint64_t end);
/* Tells writers that the ring is free up to the position `tail`, and wakes any that wait. */
void app_ring_release(struct app_ring *ring, uint64_t tail);
/*
 * Adds the ring to `drain`, once `cursor.head` has been loaded. If that head is impossible, the
 * ring's contents are skipped and counted as corrupt.
 */
void app_ring_list(struct app_ring *ring, struct drain *drain);
/* Writes to the stream how many events have found the ring full since that was last written. */
void app_ring_note_losses(struct app_ring *ring);
/*
 * Copies into `cursor.copy` the records that a killed recorder had not written. `last` is the
 * trailer of the last packet that it wrote for this ring, which says at what position it stopped,
 * or NULL if it wrote none.
 */
void app_ring_recover(struct app_ring *ring, const struct ctf_trailer *last);
/*
 * Notes in the buffer that the records read so far from the application ring at `cursor` need never
 * be recovered. In a flight recorder, it first discards the ring's contents.
 */
void app_ring_clear(struct ring_cursor *cursor);
/* Unlocks a locked ring whose writer has been killed. Returns whether the ring is still locked. */
bool app_ring_reclaim(struct app_ring *ring);
