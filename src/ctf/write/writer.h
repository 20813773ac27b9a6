/*
 * Writes one CTF trace: a directory with metadata and streams.
 *
 *  - Metadata reaches the disk before any packet that needs it.
 *  - Time never goes back in a stream: an earlier time is raised, and counted.
 *  - A stream begins with an empty packet, without which readers would not count its first loss.
 *  - A stream that has events has no other empty packet, since Trace Compass would stop there. A
 *    loss is reported by a packet that holds just the next event. If no event follows before the
 *    next flush or loss, a companion stream that never has events reports it.
 *  - A stream holds a block of the spool from its first event until ctf_stream_flush(). Only one
 *    should do so at a time.
 */
#pragma once

#include <stddef.h>

#include "ctf/common/format.h"
#include "ctf/write/metadata.h"
#include "sink/spool.h"

/* Shared by the traces of a recording. */
struct ctf_totals {
	uint64_t events;
	uint64_t lost[LOSS_COUNT];
	uint64_t clamped;
	uint64_t bytes;	     /* of all packets */
	uint64_t latest;     /* time that a reader may have reached */
	uint64_t last_event; /* its time */
};

struct ctf_writer;

/* With a size, a stream goes on in a new file when one is full. With a count, they take turns. */
struct file_limits {
	uint64_t size;
	uint64_t count;
};

enum stream_kind {
	STREAM_EVENTS,
	STREAM_LOSSES,	  /* it has only empty packets */
	STREAM_UNWRITTEN, /* likewise, and its losses are the stakes of dropped blocks */
};

/* A loss that is not yet in a packet. It begins at its stream's time. */
struct pending_loss {
	uint64_t count; /* or 0 */
	enum loss cause;
	uint64_t until;
};

struct listed_packet {
	uint64_t end_time;
	uint64_t content_size;
	uint64_t events;
};

struct ctf_stream {
	char *at;    /* in the open packet, or NULL */
	char *limit; /* `at` passes it in a packet that is for one event only */
	uint64_t time;
	uint64_t events; /* in the open packet */
	struct ctf_packet packet;
	struct ctf_trailer trailer;
	struct ctf_writer *writer;
	struct spool_block *block;
	struct spool_file file;
	char *name;
	struct file_limits limits;
	uint64_t file_number;
	uint64_t file_bytes; /* that the spool has been given */
	bool has_packet;     /* in this file */
	enum stream_kind kind;
	struct pending_loss loss;
	struct ctf_stream *companion; /* or NULL */
	const char *suffix;	      /* of its files' names */
	struct listed_packet *listed; /* those with events, if the origin has a trim_step */
	size_t listed_count;
};

/* All the arguments are borrowed. Failures to write show in the spool. It has no directory yet. */
struct ctf_writer *ctf_writer_create(const struct ctf_origin *origin, uint32_t uid,
				     struct spool *spool, struct ctf_totals *totals);
/*
 * Begins a trace of its own in a directory, with the same types and streams. With rewinds, its
 * events may be earlier than the last one's. It must have been left before, and the spool waited
 * for.
 */
void ctf_writer_begin_part(struct ctf_writer *writer, int dir_fd, bool rewinds);
/* Supplies the directory of a trace that was entered with a dir_fd of -1. */
void ctf_writer_set_directory(struct ctf_writer *writer, int dir_fd);
/* Flushes all its streams. Until it enters another directory, only types may be added. */
void ctf_writer_end_part(struct ctf_writer *writer);
/* After spool_wait(). */
void ctf_writer_destroy(struct ctf_writer *writer);
/* The class of the streams that have these contexts. Each has types of its own. */
uint32_t ctf_writer_class(struct ctf_writer *writer, const struct contexts *contexts);
uint32_t ctf_writer_add_type(struct ctf_writer *writer, uint32_t class,
			     const struct event_type *type);
/* Writes the metadata, if types were added. Flushing a stream does this too. */
void ctf_writer_flush(struct ctf_writer *writer);
/* After spool_wait(): returns whether any version of the metadata has reached this directory. */
bool ctf_writer_has_metadata(const struct ctf_writer *writer);
/* Writes the metadata in any case, since the origin has changed. */
void ctf_writer_rewrite_metadata(struct ctf_writer *writer);
/* Flushes all its streams, and has no later event be earlier than this. */
void ctf_writer_flush_streams(struct ctf_writer *writer, uint64_t time);
struct ctf_stream *const *ctf_writer_streams(const struct ctf_writer *writer, size_t *ret_count);
/* The writer owns the stream. Unless the trace is live, its file appears with its first packet. */
struct ctf_stream *ctf_writer_add_stream(struct ctf_writer *writer, const char *name,
					 uint32_t class, uint32_t cpu, struct file_limits limits);
/* The same, for a stream that will never have events. */
struct ctf_stream *ctf_writer_add_loss_stream(struct ctf_writer *writer, const char *name,
					      enum stream_kind kind);

/* Where the events from now on were written. */
void ctf_stream_set_place(struct ctf_stream *stream, uint32_t cpu, uint32_t pid_ns);
/* Ahead of a file's first event: earlier ones were overwritten. Its packets then count from 1. */
static inline void ctf_stream_begin_late(struct ctf_stream *stream)
{
	stream->packet.packet_seq_num += !stream->at && !stream->packet.packet_seq_num;
}

/* Events lost between the stream's latest time and this one. */
void ctf_stream_lose(struct ctf_stream *stream, enum loss cause, uint64_t count, uint64_t time);
void ctf_stream_flush(struct ctf_stream *stream);

/* The most that an event's contexts and fields may take. */
enum { CTF_EVENT_MAX = SPOOL_BLOCK_SIZE / 2 };

uint64_t ctf_stream_prepare(struct ctf_stream *stream, uint64_t time, size_t size);

/* Writes an event's header, and gives room for size bytes. Unless it is ended, it is forgotten. */
static inline char *ctf_event_begin(struct ctf_stream *stream, uint32_t id, uint64_t *time,
				    size_t size)
{
	if (__builtin_expect(*time < stream->time || stream->limit - stream->at <
							     (ptrdiff_t)(CTF_HEADER_MAX + size),
			     0))
		*time = ctf_stream_prepare(stream, *time, size);

	char *at = stream->at;
	size_t id_size = id < CTF_HEADER_WIDE ? 0 : sizeof(uint16_t);
	if (__builtin_expect(*time - stream->time > INT32_MAX || id > UINT16_MAX, 0)) {
		*at = (char)CTF_HEADER_EXTENDED;
		memcpy(at + 1, &id, sizeof(id));
		memcpy(at + 1 + sizeof(id), time, sizeof(*time));
		return at + CTF_HEADER_MAX;
	}
	*at = (char)(id_size ? CTF_HEADER_WIDE : id);
	memcpy(at + 1, &id, sizeof(uint16_t));
	memcpy(at + 1 + id_size, time, sizeof(uint32_t));
	return at + 1 + id_size + sizeof(uint32_t);
}

static inline void ctf_event_end(struct ctf_stream *stream, uint64_t time, char *end)
{
	stream->at = end;
	stream->time = time;
	stream->events++;
}
