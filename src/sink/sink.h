/*
 * A sink is where the bytes of a recording go: to files in a directory, or to a reader in memory.
 *
 * A recording is a series of parts, of which at most one is open. A part is a chunk, a snapshot, or
 * the whole of an undivided recording. It has a CTF trace for each user and for the kernel, some
 * sidecar files, and in the end an account, which states its totals. A trace has metadata and
 * streams of packets. The CTF writer builds packets in blocks that it takes from the sink, so a
 * sink is called for each block, never for each event.
 *
 *  - No packet is delivered before the metadata, sidecar lines and empty packets that were given
 *    before it. Only the events of different streams may overtake each other.
 *  - A write can fail even after its operation has returned, so a sink notes every outcome in its
 *    `delivery`. A sink that has failed still accepts every call.
 *  - A block that cannot be delivered is dropped whole, and its events and losses are counted.
 *
 * The recorder's main thread calls all of a sink's operations. Unless the sink is private, drain
 * workers may call `take_block` and `append_packets` at the same time, each for streams of its own.
 *
 * To add a kind of sink, define its `struct trace_sink_ops` in a new file, and add a row to the
 * table in sink.c. memory_sink.c is a short example.
 */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "ctf/common/format.h"
#include "sink/delivery.h"

struct reader;

/*
 * Linux copies a write to a file page by page. So a reader, or a kill, can find a file ending at
 * any multiple of this size within a write, but nowhere else.
 */
enum { METADATA_PAGE_SIZE = 4096 };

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
	const char *path; /* the recording's directory, or NULL to name it after the time */
	/* The most bytes for all the numbered parts together, or 0 for no limit. */
	uint64_t max_size;
	struct reader *reader; /* if not NULL, the recording goes to this reader and to no disk */
	/*
	 * A sink calls this when a recording begins in the local directory `path`, so that the
	 * caller can note where to recover the recording if the recorder is killed. `moved` is
	 * where an earlier trace at that path went, or NULL.
	 */
	void (*on_new_trace)(const char *path, const char *moved);
};

/* Identifies a packet in its stream's file, and says how many events it has. */
struct listed_packet {
	uint64_t end_time;
	uint64_t content_size;
	uint64_t events;
};

/*
 * One file of a CTF stream, as `open_stream` returns it. A stream that is split by size has one
 * such file after another. Each kind of sink has its own structure for a file, and that structure
 * begins with this one.
 */
struct sink_file {
	/*
	 * How many bytes of the file have been stored. The CTF writer reads this only after
	 * flushing the sink.
	 */
	off_t size;
	/*
	 * The file's packets that have events. They are listed only if the oldest may be trimmed to
	 * fit a snapshot's size limit (see trim.h). The CTF writer fills and frees the list.
	 */
	struct listed_packet *listed;
	size_t listed_count;
};

/* A group of other threads, to which the main thread lends some of a sink's streams. */
struct stream_borrower {
	/* Returns once the threads have flushed those streams, and will not touch them again. */
	void (*recall)(struct stream_borrower *borrower);
	struct stream_borrower *next;
};

/* What all sinks have in common. Each kind of sink begins its own structure with this one. */
struct trace_sink {
	/* Where the recording goes, for messages; NULL if it has no single path. */
	const char *path;
	/* sink_create() sets up the next two members after the operation `create` has returned. */
	const struct trace_sink_ops *ops;
	struct delivery delivery;
	struct stream_borrower *borrowers;
};

/*
 * The operations of one kind of sink, all of which are required. A parameter called `trace` is the
 * path of a CTF trace within each part, such as "kernel". A trace begins in a part with its first
 * metadata.
 */
struct trace_sink_ops {
	/*
	 * Whether only Weft's own reader sees the recording, and none of it outlives the process.
	 * If so, what only other readers or recovery need is left out, such as pauses.
	 */
	bool is_private;

	/* Returns whether the options ask for this kind of sink. */
	bool (*accepts)(const struct sink_options *options);
	/* Creates a sink with no open part. After a failure, nothing is left behind. */
	struct error *(*create)(const struct sink_options *options, struct trace_sink **ret);
	/* Frees a sink that has been flushed, and whose streams have been closed. */
	void (*destroy)(struct trace_sink *sink);

	/*
	 * Opens a part. `path` is the snapshot's directory under PARTS_SESSION_SNAPSHOTS, and
	 * otherwise NULL.
	 */
	void (*begin_part)(struct trace_sink *sink, const char *path);
	/* Ends the open part, which holds `events` events. With `is_last`, no part follows. */
	struct error *(*end_part)(struct trace_sink *sink, uint64_t events, bool is_last);

	/*
	 * Opens a stream's file, which is not created until its first block is appended. The file
	 * gets blocks only in the part in which it was opened, so it gets none if no part is open.
	 * If `is_recycled` is true, the file is one of a fixed number that take turns, and it
	 * replaces the earlier file of the same name.
	 */
	struct sink_file *(*open_stream)(struct trace_sink *sink, const char *trace,
					 const char *name, bool is_recycled);
	/*
	 * Frees a stream's file, whose blocks have been flushed. With `may_delete`, the sink may
	 * delete what the file holds to make room for newer events.
	 */
	void (*close_stream)(struct trace_sink *sink, struct sink_file *file, bool may_delete);
	/* Returns an empty block. It may wait for one, so the caller must hold only a few. */
	struct sink_block *(*take_block)(struct trace_sink *sink);
	/* Appends a block's packets to a stream's file, and takes the block back. */
	void (*append_packets)(struct trace_sink *sink, struct sink_file *file,
			       struct sink_block *block);

	/* Replaces a trace's metadata in one step, so that no reader sees only some of it. */
	void (*write_metadata)(struct trace_sink *sink, const char *trace,
			       const struct text *metadata);
	/*
	 * Adds whole declarations to a trace's metadata. Unless the sink is private, they take at
	 * most SINK_BLOCK_SIZE bytes, and none of them crosses a multiple of METADATA_PAGE_SIZE.
	 */
	void (*append_metadata)(struct trace_sink *sink, const char *trace,
				const struct text *declarations);
	/* Appends whole lines to a sidecar file of the open part. */
	void (*append_sidecar)(struct trace_sink *sink, enum sidecar sidecar,
			       const struct text *lines);
	/* Replaces the account that marks the open part as complete, or with NULL withdraws it. */
	struct error *(*write_account)(struct trace_sink *sink, const struct text *account);

	/*
	 * Waits until all that the sink was given has been delivered or has failed. Call it through
	 * sink_flush().
	 */
	void (*flush)(struct trace_sink *sink);
};

/* Creates a sink of the kind that the options ask for. */
struct error *sink_create(const struct sink_options *options, struct trace_sink **ret);
/* Frees a sink that has been flushed, and whose streams have been closed. */
void sink_destroy(struct trace_sink *sink);

/* Takes back all the streams that have been lent. Call this before touching streams at large. */
static inline void sink_recall_streams(struct trace_sink *sink)
{
	for (struct stream_borrower *borrower = sink->borrowers; borrower;
	     borrower = borrower->next)
		borrower->recall(borrower);
}

/* Takes back the streams that have been lent, and waits until the sink has nothing left to do. */
static inline void sink_flush(struct trace_sink *sink)
{
	sink_recall_streams(sink);
	sink->ops->flush(sink);
}
