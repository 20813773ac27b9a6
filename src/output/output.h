/*
 * The output of a recording, which is all that a recorder writes to: a CTF trace for each user and
 * for the kernel, the sidecar files, and the totals. The output divides the recording into parts,
 * such as chunks or snapshots, closes each part with an account of its totals, and sends everything
 * to a sink (sink/sink.h).
 *
 * A failure to write stops nothing. The events that could not be written are counted as lost, and
 * output_failure() has the cause. Times are in nanoseconds by the trace clock (trace_clock.h).
 */
#pragma once

#include "ctf/read/reader.h"
#include "output/totals.h"
#include "output/trace_writers.h"

struct output;

enum output_form {
	OUTPUT_WHOLE,	 /* one part, in the output's directory */
	OUTPUT_CHUNKS,	 /* numbered chunks, in directories below it */
	OUTPUT_ARCHIVED, /* a background session's chunks, which move to the archives as they end */
	OUTPUT_SNAPSHOTS, /* snapshots; events may be written only while one is open */
	OUTPUT_IN_MEMORY, /* one part, which goes to a reader and to no disk */
};

/*
 * Callbacks that tell the caller what it must note down so that the trace can be recovered if the
 * recorder is killed.
 */
struct output_observer {
	/*
	 * Reports that a trace begins at `path`. `moved` is where an earlier trace there went, or
	 * NULL.
	 */
	void (*on_new_trace)(const char *path, const char *moved);
	/* Reports that a pause has begun, in which case `end` is 0, or that it has ended. */
	void (*on_pause)(uint64_t begin, uint64_t end);
};

struct output_options {
	enum output_form form;
	const char *path; /* the recording's directory, or NULL to name it after the time */
	/* The most bytes for all the chunks or snapshots together, or 0 for no limit. */
	uint64_t max_size;
	struct reader *reader; /* the reader that gets an OUTPUT_IN_MEMORY, and otherwise NULL */
	/*
	 * A background session's name, or NULL. With a name, snapshots are not numbered below
	 * `path`: each goes to the path that output_open_snapshot() is given.
	 */
	const char *name;
	/*
	 * Whether live readers follow the trace as it is written. They must know of every stream
	 * before its first event, so each stream's file then starts out with an empty packet.
	 */
	bool is_live;
	/*
	 * For a recovered trace, `recording_id` is the id of the killed recorder's recording, and
	 * `continues_at` is the time at which that recording's packets end. Otherwise both are 0.
	 */
	uint64_t recording_id;
	uint64_t continues_at;
	const struct output_observer *observer; /* may be NULL for a trace in memory */
};

/*
 * Creates an output, and opens its first part unless it takes snapshots. It has a trace for `uid`
 * from the start, so that even a recording without events can be read. `contexts` are those of each
 * trace's first stream class. `epoch_offset` turns the trace clock into nanoseconds since 1970.
 */
struct error *output_create(const struct output_options *options, uid_t uid,
			    const struct contexts *contexts, uint64_t start, int64_t epoch_offset,
			    struct output **ret);
/*
 * Closes the last part, as of `time`. Returns the first error that arose in writing any part's
 * account, or in giving its files to the user who called sudo.
 */
struct error *output_finish(struct output *output, uint64_t time);
/*
 * Call this instead of output_finish() if there was nothing to record. It removes the files and
 * directories that the output has made.
 */
void output_discard(struct output *output);
/* Frees an output, which may be NULL. */
void output_destroy(struct output *output);

/* Returns the path of the recording, or "" if it is in memory or is a session's snapshots. */
const char *output_path(const struct output *output);
/* Returns what the metadata of all the output's traces has in common. */
const struct ctf_origin *output_origin(const struct output *output);
struct totals output_totals(struct output *output);
/* Returns the first failure to write, or NULL. The output owns the error. */
const struct error *output_failure(struct output *output);

/*
 * Returns the writer of a user's trace, or with KERNEL_UID of the kernel's. If the output has no
 * such trace yet, this adds it.
 */
struct ctf_writer *output_writer(struct output *output, uid_t uid);
/*
 * Reserves a name for a new set of streams in a user's trace, and returns it for the caller to
 * free. The caller names the streams NAME_0, NAME_1 and so on. The first set that is `per_cpu`,
 * with a stream for each CPU, gets the channel's name. Any other set gets CHANNEL-1, CHANNEL-2 and
 * so on. `is_split` says that each stream will be split into numbered files of a limited size,
 * whose names must not clash with another set's.
 */
char *output_name_streams(struct output *output, uid_t uid, const char *channel, bool per_cpu,
			  bool is_split);
/*
 * Records that `count` events were lost between two times. It is for losses that belong to no
 * ring's stream, and writes them to a separate stream of losses in the user's trace.
 */
void output_record_loss(struct output *output, uid_t uid, enum loss cause, uint64_t count,
			uint64_t since, uint64_t until);
/* Returns the counts that no stream keeps, such as of truncated events, for the caller to raise. */
struct output_counters *output_counters(struct output *output);
/* Has the output recall the borrower's streams whenever it needs them, as at the end of a part. */
void output_add_borrower(struct output *output, struct stream_borrower *borrower);
void output_remove_borrower(struct output *output, struct stream_borrower *borrower);
/* Adds a thread's name to the open part's sidecar file of threads. */
void output_add_thread_name(struct output *output, const struct thread_name *name);
/* Adds the name of a code address to the open part's sidecar file of symbols. */
void output_add_code_name(struct output *output, const struct code_name *name);
/*
 * Notes that the whole recording has just paused or, if `pauses` is false, is about to resume. It
 * does nothing if the recording is in that state already.
 */
void output_pause(struct output *output, bool pauses);
/* Adds one of the killed recorder's pauses to a recovered trace. `end` is 0 if it never ended. */
void output_restore_pause(struct output *output, uint64_t begin, uint64_t end);
/* Passes the waiting lines of the sidecar files to the sink. Call this after each drain. */
void output_flush_sidecars(struct output *output);
/*
 * Flushes all the streams and sidecar files, and waits until they have been written. Any later
 * event that precedes `time` is raised to that time, so 0 imposes nothing.
 */
void output_flush(struct output *output, uint64_t time);

/* Opens the next numbered chunk or snapshot. */
void output_open_part(struct output *output);
/*
 * Notes that the next part to be closed ends now, however long its events take to write. Only the
 * first call counts. Without this mark, a part ends at the `time` that is passed when it is closed.
 */
void output_mark_end(struct output *output);
/* Notes in the accounts that the traced programs are being killed, or just have been. */
void output_mark_kill(struct output *output);
/* Flushes the open chunk or snapshot, writes its account, and closes it as of `time`. */
void output_close_part(struct output *output, uint64_t time);

/* What became of a part that has been closed. */
struct closed_part {
	/*
	 * The part's directory, or NULL if the part is at the output's own path. The string is
	 * valid until the next part opens.
	 */
	const char *path;
	uint64_t end;	 /* the time at which the part ends */
	bool has_failed; /* whether something could not be written to the part */
};

/* Describes the part that was closed last. Call this before another part is opened. */
struct closed_part output_last_part(const struct output *output);

/*
 * Tries again to write what a failure has kept from the disk, such as directories and the report of
 * dropped blocks. Call this before each packet of a snapshot.
 */
void output_retry(struct output *output);
/*
 * Returns true if the open chunk should be closed for a new one, because it is full or failing. It
 * first tries again what has failed, as output_retry() does. Call this before each packet of a
 * drain. `owed_bytes` estimates how many bytes closing the chunk would still add to it.
 */
bool output_should_rotate(struct output *output, uint64_t owed_bytes);
/*
 * Returns whether the next packet must wait for output_should_rotate(), because the chunk is full
 * or a write has failed. This is the only function here that a drain worker may call, besides
 * output_counters().
 */
bool output_needs_main_thread(const struct output *output);
/* Flushes the open chunk. Returns the time of its last event, or 0 if writing is failing. */
uint64_t output_flush_chunk(struct output *output);
/*
 * Call this after output_should_rotate() has returned true, to keep the chunk open for longer
 * instead. Returns false if the chunk is too large for that, and must be closed after all.
 */
bool output_extend_chunk(struct output *output, uint64_t owed_bytes);
/* Returns whether the output has a size limit that deletes its oldest chunks. */
bool output_deletes_chunks(const struct output *output);
/*
 * A chunk ends at one time on all CPUs, so before a full chunk is closed, the drain adds the other
 * rings' records that precede the chunk's last event. Returns how many bytes of such records the
 * chunk may take, or UINT64_MAX if there is no size limit.
 */
uint64_t output_catch_up_room(const struct output *output);
/*
 * Returns how many bytes of the rings' contents fit the next snapshot, or UINT64_MAX if there is no
 * size limit.
 */
uint64_t output_snapshot_room(struct output *output);

/*
 * Opens a background session's snapshot at `path`. Call output_close_part() afterwards, even if the
 * snapshot could not be created. Unless `max_size` is 0, closing the snapshot keeps only the newest
 * events that fit that many bytes.
 */
void output_open_snapshot(struct output *output, const char *path, uint64_t max_size);
/*
 * Forgets the failure of a session's part that has been closed, and any dropped events that the
 * part could not report, so that neither shows in the next part.
 */
void output_clear_failure(struct output *output);
/*
 * Marks a background session's open chunk as complete, by writing its account, or as in progress,
 * by withdrawing the account. Call output_flush() before marking it as complete.
 */
struct error *output_set_complete(struct output *output, bool is_complete);
/* Changes the offset from the trace clock to 1970, and rewrites the open part's metadata. */
void output_set_epoch(struct output *output, int64_t epoch_offset);
/* Creates the archive called `name`, to which output_archive_chunk() will move the open chunk. */
struct error *output_prepare_archive(struct output *output, const char *name);
/*
 * Closes a background session's chunk at `time`, moves it to the place that
 * output_prepare_archive() has made, and opens the next chunk. After output_finish(), it only moves
 * the last chunk.
 */
struct error *output_archive_chunk(struct output *output, uint64_t time);
/* Closes a background session's chunk at `time`, deletes it, and opens the next chunk. */
struct error *output_clear_chunk(struct output *output, uint64_t time);
/* Returns false if somebody has moved or removed a background session's open chunk. */
bool output_is_intact(const struct output *output);
/*
 * Gives up a session's chunk that has been moved or removed, and begins a new trace at the output's
 * path.
 */
struct error *output_renew(struct output *output, uint64_t time);
/* Returns where an earlier trace at a session's path was moved to make way, or NULL if none was. */
const char *output_moved_aside(const struct output *output);
/*
 * Lets another recorder have a background session's path. Call this after output_finish() or
 * output_discard().
 */
void output_unlock(const struct output *output);
