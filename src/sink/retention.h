/*
 * Deletes the oldest pieces of a recording, to keep it within a size limit or to go on writing to a
 * full disk. A piece is a finished chunk, snapshot or trace file that the user has allowed weft to
 * delete.
 *
 *  - The newest piece that has events is deleted only to make room for newer events.
 *  - Another program may take all the room that is freed, which must not make a recording delete
 *    itself bit by bit. So once a recording is down to a quarter of the size that it had when the
 *    disk filled, it deletes a piece only if it could use the room that the previous deletion
 *    freed. Otherwise it deletes one at ever longer intervals, to see if the other program has
 *    stopped.
 *  - Every deleted event is counted.
 *
 * The recorder's thread and the spool's thread may both call these functions.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct retention;

/* How large a recording is, and what is known of the room on its disk. */
struct retention_state {
	uint64_t bytes;	      /* the size of the pieces and the open files together */
	uint64_t open_bytes;  /* the size of the files that are still being written */
	uint64_t open_events; /* the events written since the latest piece was added */
	uint64_t deleted_events;
	/*
	 * The size in bytes that the recording was trying to reach when the disk was last full, or
	 * 0 if it has not been full.
	 */
	uint64_t bytes_when_full;
	uint64_t room_when_full; /* the recording's size plus the disk's free space, at that time */
	uint64_t failures;	 /* how often the disk has been full */
};

/* Creates a retention that has no pieces. A `max_size` of 0 is no limit. */
struct retention *retention_create(uint64_t max_size);
void retention_destroy(struct retention *retention);
bool retention_has_limit(const struct retention *retention);
struct retention_state retention_state(struct retention *retention);

/* Counts the bytes and events that the open files have gained. `bytes` may be negative. */
void retention_note_write(struct retention *retention, int64_t bytes, uint64_t events);
/* Replaces the running count of the open files' bytes with a size that has been measured. */
void retention_set_open_bytes(struct retention *retention, uint64_t bytes);
/*
 * Turns a file or directory that has just been finished into a piece, which may then be deleted.
 * `bytes` and `events` are what it holds. `dir_fd`, its parent directory, must stay open until the
 * piece is deleted or forgotten.
 */
void retention_add(struct retention *retention, int dir_fd, const char *name, uint64_t bytes,
		   uint64_t events);
/*
 * Deletes the piece of this name and counts its events as deleted. If there is no such piece, it
 * does nothing.
 */
void retention_delete(struct retention *retention, int dir_fd, const char *name);
/* Forgets all the pieces, which then stay on the disk. */
void retention_keep_all(struct retention *retention);

/*
 * Deletes the oldest pieces until `bytes` more fit the limit, and returns false if they still do
 * not. `has_events` says that those bytes hold events, for which even the newest piece may be
 * deleted.
 */
bool retention_make_room(struct retention *retention, uint64_t bytes, bool has_events);
/*
 * Call this when the disk is full. It deletes the oldest piece, or returns false if none may go.
 * `fd` is any open file on that disk. `event_bytes` is the size of the events that are waiting to
 * be written, or 0.
 */
bool retention_free_disk(struct retention *retention, int fd, uint64_t event_bytes);
/* Returns whether closing the open files would give retention_free_disk() something to delete. */
bool retention_needs_piece(struct retention *retention);

/*
 * Removes a file, or a directory with its contents. It descends only as many levels as a chunk or
 * snapshot has, and follows no symbolic link.
 */
void remove_trace_tree(int parent_fd, const char *name);
