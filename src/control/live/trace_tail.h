/*
 * Follows the files of a live session's trace as they grow, for one reader. The reader gets one
 * chunk at a time, in order. If it has fallen behind a rotation, it gets the chunk from the
 * session's archives directory, where rotations move the chunks.
 *
 * A reader must know of a stream before it passes the time of that stream's first packet. To find
 * new streams, the tail scans the chunk's directories. A scan takes time for every stream, so the
 * tail scans only when the reader could otherwise pass a stream that it does not know:
 *
 *  - A stream is said to be idle only up to a watermark that was read before the latest scan.
 *  - A stream that begins after a scan is no older than any packet that was written before it. A
 *    reader merges by time, so it cannot pass the new stream while another one has had no packet
 *    since the scan. Such a stream "holds the reader back".
 *
 * So there is about one scan for each time that the reader goes round all its streams.
 */
#pragma once

#include "base/map.h"
#include "control/live/metadata_tail.h"
#include "ctf/common/packets.h"

/* One CTF trace of the chunk: a directory with a metadata file and streams. */
struct tailed_trace {
	uint64_t id;
	char *path;
	int fd; /* the trace's directory */
	ino_t inode;
	struct metadata_tail metadata;
	size_t stream_count; /* how many of the tail's streams it has, including its metadata */
};

/*
 * One file of a trace, which the live protocol calls a stream. The metadata file counts as a stream
 * too.
 */
struct tailed_stream {
	uint64_t id;
	struct tailed_trace *trace;
	char *name;
	int fd; /* the open file, or -1 if the stream is the trace's metadata */
	ino_t inode;
	off_t offset;	/* the byte in the file at which the next packet begins */
	uint32_t class; /* the stream class's id in the metadata */
	/* The reader has had all the stream's events up to this time, by the trace's clock. */
	uint64_t time;
	struct ctf_packet last; /* the header of the latest packet that was sent or skipped */
	/*
	 * The value of the tail's `*last_id` when this stream last sent a filler packet (see
	 * FILLER_PACKET_OFFSET). No other filler is sent until a new stream has changed that value.
	 */
	uint64_t filler_sent_at_id;
	uint64_t packet_sent_at_scan; /* the tail's `scans` when the stream last sent a packet */
	bool has_ended;
};

/*
 * One reader's position in one session's trace. Set the first four members, zero the rest, and call
 * trace_tail_begin(). The tail then owns `path` and `endpoint_fd`.
 */
struct trace_tail {
	uint64_t id;
	char *path;
	int endpoint_fd;   /* the session's endpoint directory, which shows whether it is alive */
	uint64_t *last_id; /* the counter from which traces and streams take their ids */

	struct tailed_stream **streams; /* the streams, in the order in which they were found */
	size_t stream_count;
	size_t announced_count; /* the reader has been told of this many of the first streams */
	size_t open_count;	/* how many streams, other than metadata, have not ended */
	struct map by_id;	/* each of `streams`, by its id */
	struct map by_inode;	/* each of `streams`, by its inode */

	uint64_t scans;		/* how many scans there have been */
	size_t holding_count;	/* how many streams hold the reader back */
	uint64_t watermark;	/* the session's watermark, as it was before the latest scan */
	bool has_session_ended; /* the session had ended before the latest scan */
	/* The session has begun to write, so the trace in `path` is not an older session's. */
	bool has_begun;
	/* The chunk's sidecar directory, or -1. A rotation shows as that directory moving away. */
	int sidecar_fd;
	bool is_chunk_complete; /* the session has gone on to a later chunk */
	uint64_t next_archive;	/* the number of the first archive that the reader has not had */
};

/* Finds the streams of the session's current chunk. The chunks archived earlier are left out. */
void trace_tail_begin(struct trace_tail *tail);
void trace_tail_destroy(struct trace_tail *tail);

/*
 * Looks for new streams if the session has flushed or ended since the last scan, and moves on to
 * the next chunk if the reader has finished this one.
 */
void trace_tail_update(struct trace_tail *tail);
/* Returns whether any stream has yet to be announced. */
bool trace_tail_has_new_streams(const struct trace_tail *tail);
/* Skips all the packets that have been written so far. */
void trace_tail_skip_to_end(struct trace_tail *tail);

enum tail_result { TAIL_PACKET, TAIL_IDLE, TAIL_WAIT, TAIL_END };

/*
 * Looks for a stream's next packet. With TAIL_PACKET, `*ret` is its header and `*ret_offset` its
 * byte offset in the file. TAIL_IDLE means that there is no packet up to `stream->time`, which has
 * advanced. TAIL_WAIT means that nothing new is known yet. TAIL_END means that no more packets will
 * come, and `stream` may have been freed.
 */
enum tail_result trace_tail_next(struct trace_tail *tail, struct tailed_stream *stream,
				 struct ctf_packet *ret, off_t *ret_offset);

/*
 * Babeltrace hears of new streams only with a packet, but an empty packet in a file would stop
 * Trace Compass. So trace_tail_next() may return a filler packet, which is in no file and has this
 * offset.
 */
#define FILLER_PACKET_OFFSET (INT64_C(1) << 56) /* Babeltrace 2.1 counts it in bits */
/* Reads a stream's packets as pread() does, the filler packet included. */
ssize_t tailed_stream_read(const struct tailed_stream *stream, void *bytes, size_t size,
			   off_t offset);
