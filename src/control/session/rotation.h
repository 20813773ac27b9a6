/*
 * Divides a session's trace into chunks. A rotation moves the current chunk into the session's
 * archives, where it can be read by itself, and begins the next. Clearing deletes the chunk
 * instead.
 */
#pragma once

#include "control/session/channel_set.h"

/* Set `channels`, and zero the rest. */
struct rotation {
	struct channel_set *channels;

	unsigned archived;   /* how many chunks have gone to the archives */
	uint64_t timer_base; /* the CLOCK_MONOTONIC time from which the rotation timer runs */

	struct formatted chunk_began; /* the date, as the chunk's directory name has it */
	bool is_chunk_unused;	      /* the session has been stopped ever since the chunk began */
	uint64_t bytes_before_chunk;
	uint64_t events_before_chunk; /* recorded and lost events together */
};

/* Call this each time that the session starts. It dates the first chunk, and restarts the timer. */
void rotation_note_start(struct rotation *rotation);
/*
 * Call this when the output has begun a new chunk other than through this module. It dates the
 * chunk, and counts the chunk's size and events from here.
 */
void rotation_note_new_chunk(struct rotation *rotation);
/* Makes the next periodic rotation happen one whole period from now. */
void rotation_restart_timer(struct rotation *rotation);

/* Archives the current chunk. On success, `*ret` is the archive's path, which the caller frees. */
struct error *rotation_rotate(struct rotation *rotation, char **ret);
/* Deletes the current chunk or, in flight-recorder mode, discards what the buffers hold. */
struct error *rotation_discard_chunk(struct rotation *rotation);
/* Rotates if the timer or the size limit says so. Returns when the timer will next expire. */
uint64_t rotation_work(struct rotation *rotation, uint64_t now);
/*
 * Completes the trace after the channels have finished. If the session has ever been rotated, the
 * last chunk is archived too, and `*ret` is set to its path, which the caller frees.
 */
struct error *rotation_finish(struct rotation *rotation, char **ret);
