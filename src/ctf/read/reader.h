/*
 * Reads several CTF traces as one sequence of events in time order, and looks up the names of their
 * threads and code. An event that several traces have, as overlapping snapshots do, comes once.
 *
 * A reader either reads traces from directories, with reader_add() and reader_next(), or follows a
 * trace in memory as it is written, with the functions at the end of this header.
 */
#pragma once

#include "base/units.h"
#include "ctf/common/format.h"
#include "ctf/read/merge.h"
#include "ctf/read/trace_collection.h"

struct reader;

/*
 * Creates a reader with no traces. The reader calls `on_damage` with `argument` whenever it meets
 * damage in a trace. `on_damage` may be NULL.
 */
struct reader *reader_create(damage_handler *on_damage, void *argument);
void reader_destroy(struct reader *reader);
/*
 * Has `on_progress` called now and then, with reader_create()'s `argument`. NULL stops the calls.
 */
void reader_show_progress(struct reader *reader, progress_handler *on_progress);
/*
 * Adds the traces in and below a directory, or returns an error if it has no usable trace. All the
 * directories must be added before the first event is read.
 */
struct error *reader_add(struct reader *reader, const char *directory);
/*
 * Creates another reader of the same directories, from their start. It reports no damage. The two
 * may share their metadata, so no directory may be added to either of them afterwards.
 */
struct reader *reader_reopen(const struct reader *reader);

/* Returns the next event or loss, or NULL at the end. The result is valid until the next call. */
const struct event *reader_next(struct reader *reader);
/*
 * Passes over most of what precedes a time since 1970, without decoding it. Some earlier events may
 * still come. The event that was returned last becomes invalid.
 */
void reader_skip(struct reader *reader, int64_t wall_time);

/* Returns the traces that the reader has opened. */
const struct trace_collection *reader_collection(const struct reader *reader);
/* Returns the event types of all the traces, indexed by an event's `type_index`. */
const struct event_type *const *reader_types(const struct reader *reader, size_t *ret_count);
/* Returns the times for which any of the reader's recordings was paused. */
const struct pauses *reader_pauses(const struct reader *reader);
/*
 * Returns whether some trace lacks its account, the totals that a recorder writes at the end. Such
 * a trace's recorder is still running, or was killed.
 */
bool reader_is_unfinished(const struct reader *reader);
/* Returns whether the reader has met any damage so far. */
bool reader_is_damaged(const struct reader *reader);
/*
 * Returns whether `path` is directly in the directory of one of the reader's traces, where a file
 * would be taken for a stream.
 */
bool reader_has_directory_of(const struct reader *reader, const char *path);

/*
 * Returns the names that an event's thread and process had at the event's time, or NULL if they are
 * unknown. To look up a thread in all the traces, pass an event that has only ids and a time, and
 * whose `schema` is NULL.
 */
const struct thread_name *reader_thread_name(const struct reader *reader,
					     const struct event *event);
/*
 * Returns the time, by the trace's clock, at which the recorder found that an event's thread had
 * ended. Returns 0 if the recorder never found that.
 */
uint64_t reader_thread_end(const struct reader *reader, const struct event *event);
/* Returns the name of a code address in an event's process, at the event's time, or NULL. */
const struct code_name *reader_code_name(const struct reader *reader, const struct event *event,
					 uint64_t address);
/* Adds a thread's name that was learnt from `event`, for a trace that has no file of names. */
void reader_add_thread_name(struct reader *reader, const struct event *event,
			    const struct thread_name *name);

/*
 * Adds a trace in memory, from the metadata that it has so far. The reader owns the result. If the
 * metadata cannot be read, this reports damage and returns NULL.
 */
struct opened_trace *reader_add_memory_trace(struct reader *reader, const struct text *metadata);
/*
 * Gives the reader whole declarations of stream and event classes, which have been added to the
 * metadata of a trace in memory. Only these are parsed. What cannot be read is reported as damage.
 */
void reader_feed_declarations(struct reader *reader, struct opened_trace *trace,
			      const char *declarations, size_t length);
/* Adds an empty stream to a trace in memory. The reader owns the result. */
struct merged_stream *reader_add_memory_stream(struct reader *reader,
					       const struct opened_trace *trace, const char *name);
/* Copies whole packets to the end of a stream in memory. */
void reader_feed_packets(struct reader *reader, struct merged_stream *stream, const char *packets,
			 size_t size);
/* Gives the reader whole lines of a sidecar file of its traces in memory. Pauses are ignored. */
void reader_feed_sidecar(struct reader *reader, enum sidecar sidecar, const struct text *lines);

/*
 * Returns the next event or loss of the traces in memory, or NULL if none has arrived with a time
 * of `until` or before, by the trace's clock. The result is valid until the next call.
 */
const struct event *reader_next_until(struct reader *reader, uint64_t until);
/*
 * Call this after reader_next_until() has returned NULL. Returns whether later events are waiting.
 */
bool reader_has_pending_events(const struct reader *reader);

/*
 * How often to call reader_expire_names(). A name then outlives its thread by one or two periods.
 */
#define NAME_EXPIRY_PERIOD (10 * NS_PER_S)
/* Drops the names of threads and processes that have ended, to keep the reader's memory flat. */
void reader_expire_names(struct reader *reader, const struct liveness *liveness);
