/*
 * Divides a session's trace into chunks. A rotation moves the current chunk into the session's
 * archives directory, where it can be read by itself, and begins the next. Clearing deletes the
 * chunk instead.
 */
#pragma once

#include "control/session/channel_set.h"

/* The state of a session's chunks. Set `channels`, and zero the rest. */
struct rotation {
	struct channel_set *channels;

	unsigned archived;   /* how many chunks have gone to the archives */
	uint64_t timer_base; /* the CLOCK_MONOTONIC time from which the rotation timer runs */

	/* When the current chunk began, in the form that its directory's name will have. */
	struct formatted chunk_began;
	bool is_chunk_unused;	     /* the session has been stopped ever since the chunk began */
	uint64_t bytes_before_chunk; /* the output's total bytes when the chunk began */
	/* The total of recorded and lost events when the chunk began. */
	uint64_t events_before_chunk;
};

/*
 * Call this each time that the session starts. It restarts the timer and, the first time, notes
 * when the first chunk began.
 */
void rotation_note_start(struct rotation *rotation);
/*
 * Call this when the output has begun a new chunk other than through this module. It notes when the
 * chunk began, and counts the chunk's size and events from here. It also calls recorder_clear() for
 * each channel.
 */
void rotation_note_new_chunk(struct rotation *rotation);
/* Makes the next periodic rotation happen one whole period from now. */
void rotation_restart_timer(struct rotation *rotation);

/* Archives the current chunk. On success, `*ret` is the archive's path, which the caller frees. */
struct error *rotation_rotate(struct rotation *rotation, char **ret);
/* Deletes the current chunk or, in flight-recorder mode, discards what the buffers hold. */
struct error *rotation_discard_chunk(struct rotation *rotation);
/*
 * Rotates if the timer or the size limit says so. Returns the CLOCK_MONOTONIC time at which the
 * timer will next expire, or UINT64_MAX.
 */
uint64_t rotation_work(struct rotation *rotation, uint64_t now);
/*
 * Completes the trace after the channels have finished. If the session has ever been rotated, the
 * last chunk is archived too, and `*ret` is set to its path, which the caller frees.
 */
struct error *rotation_finish(struct rotation *rotation, char **ret);
