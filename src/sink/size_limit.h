/*
 * Keeps the numbered chunks or snapshots of a recording within `--max-size`. It decides how large a
 * part may grow, and has the retention (retention.h) delete the oldest parts. The recording's
 * capacity is the limit, or the room that the disk has for the recording if that is less.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct directory;
struct retention;
struct size_limit;

/*
 * Creates a limit of `max_size` bytes for the parts in the directory `top`. `top` and `retention`
 * are borrowed. Free the result with free().
 */
struct size_limit *size_limit_create(uint64_t max_size, const struct directory *top,
				     struct retention *retention);

/* Call this before a part's directory is made. It measures the disk's free space again. */
void size_limit_begin_part(struct size_limit *limit);
/*
 * Measures the open part, and deletes old parts until it fits. Returns false if it still does not.
 */
bool size_limit_fit(struct size_limit *limit, const struct directory *part);
/* Lets the retention delete a part that has ended, and that holds `events` events. */
void size_limit_end_part(struct size_limit *limit, const struct directory *part, uint64_t events);
/*
 * Returns the bytes that the top directory itself takes, plus a margin for directories that grow.
 */
uint64_t size_limit_overhead(const struct size_limit *limit);

/* Returns the recording's capacity in bytes, without asking the disk again. */
uint64_t size_limit_capacity(const struct size_limit *limit);
/* Measures the disk, and returns how many bytes of the rings' contents fit the next snapshot. */
uint64_t size_limit_snapshot_room(struct size_limit *limit);

/*
 * Returns whether the open chunk should end. `packet_bytes` is the size of its packets so far, and
 * `owed_bytes` estimates how many bytes closing it would still add.
 */
bool size_limit_chunk_is_full(const struct size_limit *limit, uint64_t packet_bytes,
			      uint64_t owed_bytes);
/*
 * Lets the open chunk's packets grow to twice `packet_bytes`, but to no more than a quarter of the
 * capacity. Returns false if the chunk is full even so.
 */
bool size_limit_extend_chunk(struct size_limit *limit, uint64_t packet_bytes, uint64_t owed_bytes);
/* Returns whether any event of the open chunk has reached the disk. */
bool size_limit_chunk_has_events(const struct size_limit *limit);
/*
 * Call this when the disk is full. Returns whether ending the open chunk would provide something to
 * delete.
 */
bool size_limit_needs_old_chunk(const struct size_limit *limit);
