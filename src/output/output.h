/* A recording on disk: a CTF trace for each user and for KERNEL_UID, and the side files. */
#pragma once

#include "ctf/read/reader.h"
#include "ctf/sidecar/code_names.h"
#include "ctf/sidecar/thread_names.h"
#include "ctf/write/writer.h"

struct totals {
	uint64_t events;
	uint64_t bytes;
	uint64_t lost[LOSS_COUNT];
	uint64_t all_lost;
	uint64_t truncated;  /* recorded, but not whole */
	uint64_t unreadable; /* recorded, with a field that could not be read */
	uint64_t stacks;     /* recorded, with a stack that the recorder was too late to unwind */
	uint64_t unnamed;    /* threads that have events, and whose names were lost */
	uint64_t of_state;   /* the events that describe the start */
	uint64_t clamped;    /* recorded with a later time, to keep their stream in order */
	uint64_t unbinned;   /* counted, but in no histogram */
	uint64_t deleted;    /* recorded, in files or parts that made room for later ones */
	unsigned parts;
	bool deleted_for_disk; /* the disk filled before the size limit was reached */
	bool exceeds_limit;    /* the newest part alone is larger than the size limit */
};

/* What has been added since. Its bytes and parts stay whole. */
struct totals totals_since(struct totals now, const struct totals *before);

struct output;

enum output_form {
	OUTPUT_WHOLE,
	OUTPUT_CHUNKS,
	OUTPUT_ARCHIVED,  /* as a whole one, until it is moved to the archives */
	OUTPUT_SNAPSHOTS, /* whose streams may be written to only while a part is open */
	OUTPUT_IN_MEMORY, /* to a reader, and to no disk */
};

/* Lets the caller keep its own record, from which a killed recorder's trace can be found again. */
struct output_observer {
	/* A trace begins at `path`. `moved` is where an earlier trace at that path went, or NULL.
	 */
	void (*on_new_trace)(const char *path, const char *moved);
	/* A pause has begun, in which case `end` is 0, or has ended. */
	void (*on_pause)(uint64_t begin, uint64_t end);
};

struct output_options {
	enum output_form form;
	const char *path;  /* NULL for a name made from the time */
	uint64_t max_size; /* or 0 */
	struct reader *reader;
	const char
		*name; /* of a background session, whose snapshots each have a path of their own */
	bool is_live;
	/* For a recovered trace: the recording that it continues, and from what time. Otherwise 0.
	 */
	uint64_t recording_id;
	uint64_t continues_at;
	const struct output_observer *observer; /* may be NULL for a trace in memory */
};

#define CHANNEL_DEFAULT "channel0"

/* The first trace is the given user's, so that even a recording with no events can be opened. */
struct error *output_create(const struct output_options *options, uid_t uid,
			    const struct contexts *contexts, uint64_t start, int64_t epoch_offset,
			    struct output **ret);
void output_destroy(struct output *output);
const char *output_path(const struct output *output);
const struct ctf_origin *output_origin(const struct output *output);

/*
 * Notes that the next part to be closed ends now, however long its events take to write. Only the
 * first call counts. A part without this mark ends at the time that it is closed with.
 */
void output_mark_end(struct output *output);
/* Notes that the traced programs are being killed, or just have been. */
void output_mark_killing(struct output *output);

/* A chunk or a snapshot. The first chunk is open from the start. */
void output_open_part(struct output *output);
void output_close_part(struct output *output, uint64_t time);
/* A background session's snapshot. It must be closed after a failure too. */
void output_open_part_at(struct output *output, const char *path);
/* Has later snapshots keep only the newest events that fit this size, or all events with 0. */
void output_limit_snapshots(struct output *output, uint64_t max_size);
/* Returns how many bytes of the rings the next snapshot can take, or UINT64_MAX. */
uint64_t output_snapshot_room(struct output *output);
/* Returns whether something could not be written to the part that was closed last. */
bool output_part_failed(const struct output *output);
/* After a snapshot is closed: lets the next be written, whatever became of it. */
void output_forgive(struct output *output);
/* For an OUTPUT_ARCHIVED: creates the directory that its chunk is to go to, for the caller to
 * close.
 */
struct error *output_make_archive(const struct output *output, const char *name, int *ret);
/* Moves the chunk there, or with -1 deletes it, and begins the next. */
struct error *output_archive(struct output *output, int archive_fd, uint64_t time);
/* After output_finish(). */
struct error *output_archive_last(struct output *output, int archive_fd);
/* False if somebody has moved or removed its trace. It can then begin another at the same path. */
bool output_is_intact(const struct output *output);
struct error *output_renew(struct output *output, uint64_t time);
/* Where an earlier trace in its directory went, or NULL. */
const char *output_moved_aside(const struct output *output);
/* Has all reach the disk, and no later event be earlier than a time, which may be 0. */
void output_settle(struct output *output, uint64_t time);
/* After that: says in the trace whether it is complete for now. */
struct error *output_account(struct output *output, bool is_complete);
void output_set_epoch(struct output *output, int64_t epoch_offset);

/* Of the latest. */
const char *output_part_path(const struct output *output);
/* Call this before each packet. It tries again to write what a failure has kept from the disk. */
void output_retry(struct output *output);
/*
 * Does the same for an output that may be in chunks. Returns true if the open chunk should now be
 * closed for another. `owed_bytes` is about what closing it would still add.
 */
bool output_make_room(struct output *output, uint64_t owed_bytes);
/*
 * Flushes every stream to the disk. Returns the time of the open chunk's last event, or 0 if
 * writing is failing.
 */
uint64_t output_flush_chunk(struct output *output);
/*
 * Call this after output_make_room() has returned true, to keep the chunk open for longer instead.
 * Returns false if the chunk is too large for that, and must be closed after all.
 */
bool output_extend_chunk(struct output *output, uint64_t owed_bytes);
/* Returns whether a size limit deletes the oldest chunks. */
bool output_deletes_chunks(const struct output *output);
/*
 * Before a full chunk is closed, it takes the records that other rings have from before its last
 * event. Returns how many bytes of those it has room for, which is UINT64_MAX without a size limit.
 */
uint64_t output_catch_up_room(const struct output *output);

struct ctf_writer *output_writer(struct output *output, uid_t uid);
/* A name for a new set of streams in a user's trace, to be followed by _N, and if they are split
 * into files by another. The caller frees it. */
char *output_name_streams(struct output *output, uid_t uid, const char *channel, bool per_cpu,
			  bool is_split);
/* For losses that have no place in any ring. */
void output_lose(struct output *output, uid_t uid, enum loss cause, uint64_t count, uint64_t since,
		 uint64_t until);
void output_count_truncated(struct output *output, uint64_t count);
void output_count_unreadable(struct output *output, uint64_t count);
void output_count_unbinned(struct output *output, uint64_t count);
void output_count_state(struct output *output, uint64_t count);
void output_count_lost_stack(struct output *output);
void output_count_unnamed(struct output *output);
void output_add_name(struct output *output, const struct thread_name *name);
void output_add_code_name(struct output *output, const struct code_name *name);
/* Says that the whole recording has just stopped, or is about to go on. A repeat does nothing. */
void output_pause(struct output *output, bool pauses);
/* Adds a pause of the killed recorder to a recovered trace. One that never ended has an `end` of 0.
 */
void output_restore_pause(struct output *output, uint64_t begin, uint64_t end);
/* After each reading of the rings. */
void output_flush_sides(struct output *output);

struct totals output_totals(struct output *output);
/* Returns the first failure to write, or NULL. Events that are not written are counted as lost. */
const struct error *output_failure(struct output *output);
struct error *output_finish(struct output *output, uint64_t time);
/* After output_finish(): returns the time at which the recording ended. */
uint64_t output_end_time(const struct output *output);
/* Instead of output_finish(), if there was never anything to record: leaves nothing behind. */
void output_discard(struct output *output);
/* After either: lets another recorder have its directory. */
void output_release(const struct output *output);
