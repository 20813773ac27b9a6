/*
 * Follows the files of a live session's trace as they grow, for one reader. That gets one chunk at
 * a time, in order, and from the archives if it has fallen behind.
 */
#pragma once

#include "base/text.h"
#include "ctf/common/packets.h"

struct tailed_trace {
	uint64_t id;
	char *path;
	int fd;
	ino_t inode;
	struct text metadata;
	size_t metadata_sent;
};

struct tailed_stream {
	uint64_t id;
	struct tailed_trace *trace;
	char *name;
	int fd; /* -1 for the trace's metadata */
	ino_t inode;
	off_t offset;
	uint32_t class;
	uint64_t time;		    /* that the reader has been brought to */
	struct ctf_packet last;	    /* the latest packet of the file that the reader has passed */
	uint64_t filler_sent_at_id; /* the latest id when the reader last got a filler packet */
	bool is_announced;
	bool has_ended;
};

/* Set the first members, zero the rest, and call trace_tail_begin(). It owns the path and the
 * descriptor.
 */
struct trace_tail {
	uint64_t id;
	char *path;
	int endpoint_fd;
	uint64_t *last_id;

	struct tailed_stream **streams;
	size_t stream_count;
	bool has_begun;
	int sidecar_fd;		/* of the chunk, to tell it from the next; or -1 */
	bool is_chunk_complete; /* the session has gone on to that */
	uint64_t next_archive;
};

/* Finds the streams of the current chunk. */
void trace_tail_begin(struct trace_tail *tail);
void trace_tail_destroy(struct trace_tail *tail);

/* Looks for new streams. Gives whether any is not yet announced. */
bool trace_tail_scan(struct trace_tail *tail);
/* Passes over all the packets so far. */
void trace_tail_skip_to_end(struct trace_tail *tail);
bool trace_tail_has_ended(const struct trace_tail *tail);

enum tail_result { TAIL_PACKET, TAIL_IDLE, TAIL_WAIT, TAIL_END };

/*
 * Gives the next packet and where it is. If it is idle, the stream's time has moved on. At the end
 * the stream may be gone.
 */
enum tail_result trace_tail_next(struct trace_tail *tail, struct tailed_stream *stream,
				 struct ctf_packet *ret, off_t *ret_offset);

/*
 * Babeltrace hears of new streams only with a packet, but an empty one in a file would stop Trace
 * Compass. So trace_tail_next() may return a filler packet, which is in no file and has this
 * offset.
 */
#define FILLER_PACKET_OFFSET (INT64_C(1) << 56) /* Babeltrace 2.1 counts it in bits */
/* Reads a stream's packets as pread() does, the filler packet included. */
ssize_t tailed_stream_read(const struct tailed_stream *stream, void *bytes, size_t size,
			   off_t offset);

/* Whether it has more than the reader. */
bool tailed_trace_refresh_metadata(struct tailed_trace *trace);
/* Adds that, as a packet. */
void tailed_trace_put_metadata(struct tailed_trace *trace, struct text *out);
