/*
 * A sink is where the bytes of a recording go: to files in a directory, or to a reader in memory.
 *
 * A recording is a series of parts, of which at most one is open. A part has a CTF trace for each
 * user and for the kernel, some sidecar files, and in the end an account. A trace has metadata and
 * streams of packets. The CTF writer builds packets in blocks that it takes from the sink, so a
 * sink is called for each block, never for each event.
 *
 *  - What is given to a sink is delivered in the order given.
 *  - Any operation can fail, even after it has returned, so failures show in `struct sink_status`.
 *    A sink that has failed still accepts every call.
 *  - A block that cannot be delivered is dropped whole, and its events and losses are counted.
 *  - No packet is delivered before the metadata and the sidecar lines that were given before it.
 *
 * Only one thread calls a sink. To add a kind of sink, define its `struct trace_sink_ops` in a new
 * file, and add a row to the table in sink.c.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "ctf/common/format.h"
#include "event/loss.h"

struct reader;
/* One CTF trace of a recording, through all its parts. Each kind of sink has its own form. */
struct sink_trace;

/* How a recording is divided into parts. */
enum part_scheme {
	PARTS_NONE,	 /* one part is the whole recording */
	PARTS_CHUNKS,	 /* numbered chunks below the sink's path */
	PARTS_SNAPSHOTS, /* numbered snapshots below the sink's path */
	/* A background session's chunks: the open one at the sink's path, the rest archived. */
	PARTS_SESSION_CHUNKS,
	/* A background session's snapshots. Each has a path of its own, and the sink has none. */
	PARTS_SESSION_SNAPSHOTS,
};

struct sink_options {
	enum part_scheme scheme;
	const char *path;      /* NULL for a name that is made from the time */
	uint64_t max_size;     /* the limit for all the numbered parts together, or 0 */
	struct reader *reader; /* if not NULL, the recording goes to this reader and to no disk */
	/*
	 * Is called when a trace begins at `path`. `moved` is where an earlier trace at that path
	 * went, or NULL. A private sink never calls it.
	 */
	void (*on_new_trace)(const char *path, const char *moved);
};

/* The losses that a trace would not show if some of its packets were dropped. */
struct sink_losses {
	/* The losses that the packets report. Their own events are under LOSS_WRITE_FAILED. */
	uint64_t counts[LOSS_COUNT];
	uint64_t since; /* `since` and `until` bound the times of the packets */
	uint64_t until;
};

enum { SINK_BLOCK_SIZE = 256 << 10 };

/* Whole packets of one stream, and what would have to be counted if they were dropped. */
struct sink_block {
	char *data; /* has room for SINK_BLOCK_SIZE bytes */
	size_t size;
	uint64_t packets;
	uint64_t events;
	uint64_t discarded; /* the sum of the losses that the packets report */
	/* These packets report dropped blocks, so they do not wait for the sink's backlog. */
	bool reports_unwritten;
	struct sink_losses losses;
};

/* Identifies a packet in its stream's file, and says how many events it has. */
struct listed_packet {
	uint64_t end_time;
	uint64_t content_size;
	uint64_t events;
};

/* One file of a stream. Each kind of sink begins its own structure with this one. */
struct sink_stream {
	/* The packets that have events. The writer lists them only if they may be trimmed. */
	struct listed_packet *listed;
	size_t listed_count;
};

/* What a sink has delivered, and whether it is failing. It is cheap enough to get per packet. */
struct sink_status {
	uint64_t bytes;		   /* that have been stored, even if they were deleted later */
	uint64_t unwritten_events; /* the events of all the blocks that were dropped */
	uint64_t failed_writes;
	const struct error *failure; /* the first one since `clear_failure`, or NULL */
	bool has_losses;	     /* `take_losses` has something to return */
	bool is_failing;	     /* no event has been written since the latest failure */
	bool is_disk_full;	     /* a full disk or quota caused the latest failure */
	bool is_halted;	    /* the open part is given up, and all writes to it are dropped */
	bool takes_account; /* the open part has a place for its account */
	bool lacks_reserve; /* no room could be set aside for that account */
};

/* How many parts a sink has made, and what it has deleted to make room. */
struct sink_usage {
	unsigned parts;		 /* only numbered chunks and snapshots count */
	uint64_t deleted_events; /* in whole parts and files; trimmed events do not count */
	bool deleted_for_disk;	 /* the disk filled before the size limit was reached */
	bool exceeds_limit;	 /* the part that ended last is larger than its limit by itself */
};

/* What becomes of a background session's chunk when it has ended. */
enum sink_rotation {
	SINK_ARCHIVE, /* it moves to the archives */
	SINK_CLEAR,   /* it is deleted */
	SINK_RENEW,   /* somebody has moved or removed it, so the sink takes its path afresh */
};

/* A sink. Each kind begins its own structure with this one, and keeps these members current. */
struct trace_sink {
	const struct trace_sink_ops *ops; /* sink_create() sets this */
	const char *path;	       /* where the recording goes, or NULL if it has no one path */
	const char *part_path;	       /* of the latest part if that has its own path, or NULL */
	char *moved_aside;	       /* where an earlier trace at `path` went, or NULL */
	struct size_limit *size_limit; /* NULL unless old parts are deleted to keep to a size */
};

/* The operations of one kind of sink. */
struct trace_sink_ops {
	/* Only Weft's own reader sees the recording, and none of it outlives the process. */
	bool is_private;

	/* Returns whether the options ask for this kind of sink. */
	bool (*accepts)(const struct sink_options *options);
	/* Creates a sink with no open part. After a failure, nothing is left behind. */
	struct error *(*create)(const struct sink_options *options, struct trace_sink **ret);
	/* Frees the sink and its traces. Its streams must have been closed. */
	void (*destroy)(struct trace_sink *sink);

	/* Declares a trace, whose `name` is its path within each part, such as "kernel". */
	struct sink_trace *(*add_trace)(struct trace_sink *sink, const char *name);
	/* Replaces a trace's metadata in one step, so that no reader sees only some of it. */
	void (*write_metadata)(struct trace_sink *sink, struct sink_trace *trace,
			       const struct text *metadata);
	/*
	 * Opens a stream's file, which appears with its first block. With `is_recycled`, the file
	 * is one of a fixed number that take turns, and it replaces the earlier file of the same
	 * name.
	 */
	struct sink_stream *(*open_stream)(struct trace_sink *sink, struct sink_trace *trace,
					   const char *name, bool is_recycled);
	/*
	 * Frees a stream, whose blocks must have been flushed. With `may_delete`, the sink may
	 * delete the stream's file to make room for newer events.
	 */
	void (*close_stream)(struct trace_sink *sink, struct sink_stream *stream, bool may_delete);
	/* Returns an empty block. It may wait for one, so the caller must hold only a few. */
	struct sink_block *(*take_block)(struct trace_sink *sink);
	/* Appends a block's packets to a stream, and takes the block back. */
	void (*append_packets)(struct trace_sink *sink, struct sink_stream *stream,
			       struct sink_block *block);
	/* Appends whole lines to a sidecar file of the open part. */
	void (*append_sidecar)(struct trace_sink *sink, enum sidecar sidecar,
			       const struct text *lines);

	/* A sink that stores nothing may leave the next ten NULL. Call them as sink_NAME(). */

	/* Opens a part. `path` is NULL unless the scheme is PARTS_SESSION_SNAPSHOTS. */
	void (*begin_part)(struct trace_sink *sink, const char *path);
	/* Begins a trace in the open part. Call this before giving it metadata or streams. */
	void (*begin_trace)(struct trace_sink *sink, struct sink_trace *trace);
	/* Waits as `flush` does, and returns how many bytes a stream's file really holds. */
	uint64_t (*measure_stream)(struct trace_sink *sink, struct sink_stream *stream);
	/*
	 * Waits until all that was given has been delivered or has failed. Metadata and sidecar
	 * lines that have failed wait in a backlog, and `retries_backlog` has them tried once more.
	 */
	void (*flush)(struct trace_sink *sink, bool retries_backlog);
	/*
	 * Call this when the open part has been given its last event. It waits as `flush` does,
	 * ends any halt, and brings the recording within its limits. Unless `max_part_size` is 0,
	 * that includes trimming the part's oldest packets to that size. Returns how many events
	 * were trimmed.
	 */
	uint64_t (*fit_part)(struct trace_sink *sink, uint64_t max_part_size);
	/* Ends the open part, which holds `events` events. With `is_last`, no part follows. */
	struct error *(*end_part)(struct trace_sink *sink, uint64_t events, bool is_last);
	/* Removes the open part, and the recording's own place if that is new and empty. */
	void (*discard)(struct trace_sink *sink);
	struct sink_status (*status)(struct trace_sink *sink);
	struct sink_usage (*usage)(struct trace_sink *sink);
	/* Tries again to set up what the open part lacks. It is called for each packet. */
	void (*retry)(struct trace_sink *sink);

	/* The next three are called only when the status asks, and may otherwise be NULL. */

	/*
	 * Replaces the open part's account, or with NULL withdraws it. Call this only if the sink's
	 * status has `takes_account`.
	 */
	struct error *(*write_account)(struct trace_sink *sink, const struct text *account);
	/* Tries again to set room aside for the account, if the status has `lacks_reserve`. */
	void (*reserve_account)(struct trace_sink *sink);
	/*
	 * Takes the sum of the losses of the blocks that were dropped, for the caller to report in
	 * `trace`. Returns false, and keeps the losses, if that trace's metadata cannot be
	 * delivered, since no reader would find the report. Call this only if the status has
	 * `has_losses`.
	 */
	bool (*take_losses)(struct trace_sink *sink, struct sink_trace *trace,
			    struct sink_losses *ret);

	/* The rest are called only for a background session, and may otherwise be NULL. */

	/*
	 * Between two parts, removes the failure from the sink's status. With `drops_losses`, it
	 * also forgets the losses of the dropped blocks that have not been reported.
	 */
	void (*clear_failure)(struct trace_sink *sink, bool drops_losses);
	/*
	 * Takes the steps of a rotation that can fail, while the chunk is still open and could go
	 * on. `name` is the chunk's name in the archives for SINK_ARCHIVE, and otherwise NULL.
	 */
	struct error *(*prepare_rotation)(struct trace_sink *sink, enum sink_rotation rotation,
					  const char *name);
	/* Completes a prepared rotation after the chunk has ended. A failure halts the sink. */
	struct error *(*rotate)(struct trace_sink *sink, enum sink_rotation rotation);
	/* Returns false if somebody has moved or removed the open chunk. */
	bool (*is_intact)(const struct trace_sink *sink);
	/* Lets another recorder have the sink's path, before this sink is destroyed. */
	void (*unlock)(const struct trace_sink *sink);
};

/* Creates a sink of the kind that the options ask for. */
struct error *sink_create(const struct sink_options *options, struct trace_sink **ret);

/*
 * Each sink_NAME() calls the operation NAME of `struct trace_sink_ops`. For a sink that lacks the
 * operation, it does nothing and returns zeros.
 */
void sink_begin_part(struct trace_sink *sink, const char *path);
void sink_begin_trace(struct trace_sink *sink, struct sink_trace *trace);
uint64_t sink_measure_stream(struct trace_sink *sink, struct sink_stream *stream);
void sink_flush(struct trace_sink *sink, bool retries_backlog);
uint64_t sink_fit_part(struct trace_sink *sink, uint64_t max_part_size);
struct error *sink_end_part(struct trace_sink *sink, uint64_t events, bool is_last);
void sink_discard(struct trace_sink *sink);
struct sink_status sink_status(struct trace_sink *sink);
struct sink_usage sink_usage(struct trace_sink *sink);
void sink_retry(struct trace_sink *sink);
