/*
 * Reads one buffer: the file through which one user's applications write to a recorder. A buffer
 * holds a type registry, logs of thread names and mappings, counters of lost events, and either
 * rings or a table of counts. The reader trusts nothing in the file, and survives its truncation.
 */
#pragma once

#include "record/common/drain.h"
#include "rule/count_sample.h"

struct buffer_reader;

/*
 * Maps a buffer file of the user `uid` that has reached its full size, and adds streams for its
 * rings to that user's trace. It takes over `fd` even on failure. `geometry` must outlast the
 * reader.
 */
struct error *buffer_reader_create(struct recording *recording,
				   const struct buffer_geometry *geometry, int fd, uid_t uid,
				   enum buffer_mode mode, struct buffer_reader **ret);
void buffer_reader_destroy(struct buffer_reader *reader);
/* Returns whether the buffer's file has been deleted. */
bool buffer_reader_is_removed(const struct buffer_reader *reader);
/* Returns false only if it is certain that no other process has the buffer mapped. */
bool buffer_reader_may_be_mapped(const struct buffer_reader *reader);

/* Appends the buffer's rings to `rings`, except those that have no memory. */
void buffer_reader_collect_rings(struct buffer_reader *reader, struct ring_list *rings);
/* The first step of a drain: reads the logs, and lists the rings that hold records. */
void buffer_reader_list_rings(struct buffer_reader *reader, struct drain *drain);
/*
 * The second step of a drain: writes the records that the rings held when they were listed, and
 * their threads' names. Packets that are not yet full are taken only if `drain->is_thorough`, or by
 * a notifying recorder. A thorough drain also reads the counters of lost events, and unlocks the
 * rings of killed writers.
 */
void buffer_reader_drain(struct buffer_reader *reader, struct drain *drain);
/*
 * Drains the buffer, including the packets that are not yet full, and also writes all its types and
 * its most recent losses.
 */
void buffer_reader_flush(struct buffer_reader *reader);

/* Writes the rings' copies to the open snapshot, with their types, names and losses. */
void buffer_reader_write_copies(struct buffer_reader *reader);

/* Takes the names that threads have announced. The rings may be lent meanwhile. */
void buffer_reader_read_names(struct buffer_reader *reader);
/* Looks for threads' new names. Returns whether the buffer has had events in the last second. */
bool buffer_reader_poll_names(struct buffer_reader *reader);
/* Passes the counts in the buffer of a counting recorder to `visitor`. */
void buffer_reader_read_counts(struct buffer_reader *reader, struct count_visitor *visitor);

/* Marks the buffer as closed, so that writers begin no new event, and wakes any that wait. */
void buffer_reader_close(struct buffer_reader *reader);
/*
 * After buffer_reader_close(), writes what a killed recorder had not written. `written` maps each
 * ring to the last packet trailer that the killed recorder wrote for it.
 */
void buffer_reader_recover(struct buffer_reader *reader, const struct map *written);
/*
 * After buffer_reader_close(), drains what is left. `has_awaited_writers` says that
 * await_restartable_sequences() has returned since the close, so that the buffer's memory can be
 * freed too.
 */
void buffer_reader_finish(struct buffer_reader *reader, bool has_awaited_writers);
