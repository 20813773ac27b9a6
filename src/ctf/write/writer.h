/*
 * Writes one CTF trace, its metadata and its streams, to a sink. The same writer, with the same
 * event types and streams, begins a new trace in each part of the recording, such as a chunk or a
 * snapshot.
 *
 *  - Metadata reaches the sink before any packet that needs it.
 *  - Time never goes back in a stream: an event with an earlier time gets the stream's latest time
 *    instead, and is counted in `clamped`.
 *  - A stream begins with an empty packet, without which readers would not count its first loss.
 *  - A stream that has events has no other empty packet, since Trace Compass would stop there. A
 *    loss is reported by a packet that holds just the next event. If no event follows before the
 *    next flush or loss, a companion stream that never has events reports it.
 *  - A stream holds one of the sink's few blocks from its first event until ctf_stream_flush().
 *    Each thread should have only one stream that holds a block.
 *
 * A writer belongs to the recorder's main thread, but a drain worker may write to a stream that it
 * has been lent, while the main thread uses the others. See `is_on_worker` for what it may do.
 *
 * No function here returns an error. Failures to write show in the sink's `delivery`.
 */
#pragma once

#include <stddef.h>

#include "ctf/common/format.h"
#include "ctf/write/metadata.h"
#include "sink/sink.h"

/* What all the writers of one recording have put into packets, whether or not the sink kept it. */
struct ctf_totals {
	_Atomic uint64_t events;
	_Atomic uint64_t lost[LOSS_COUNT];
	_Atomic uint64_t clamped; /* events whose time was raised to keep their stream in order */
	_Atomic uint64_t bytes;	  /* the size of all the packets */
	_Atomic uint64_t latest;  /* the latest time that a live reader may have reached */
	_Atomic uint64_t last_event; /* the time of the latest event */
};

struct ctf_writer;

/* How a stream is split into files. */
struct file_limits {
	/* The size in bytes at which a new file begins; 0 keeps the stream in one file. */
	uint64_t size;
	uint64_t count; /* how many files to keep, by replacing the oldest; 0 keeps them all */
};

enum stream_kind {
	STREAM_EVENTS,
	STREAM_LOSSES,	  /* has only empty packets, which report losses */
	STREAM_UNWRITTEN, /* has only empty packets, which report the sink's dropped blocks */
};

/* A loss that is not yet in a packet. It lasts from its stream's `time` to `until`. */
struct pending_loss {
	uint64_t count; /* 0 if there is no loss */
	enum loss cause;
	uint64_t until;
};

/* A stream that is being written. Its members are visible so that writing an event is inline. */
struct ctf_stream {
	char *at; /* where the next event goes in the open packet, or NULL */
	/*
	 * The end of the open packet's room. In a packet that must hold just one event, this is
	 * where the event starts, so that the next event finds no room.
	 */
	char *limit;
	uint64_t time;		  /* no later event may be earlier than this */
	uint64_t events;	  /* the number of events in the open packet */
	struct ctf_packet packet; /* the head of the open packet, or else of the previous one */
	/*
	 * The trailer for the open packet. For an application's ring, the caller keeps `ring`,
	 * `position` and `lost` up to date, for recovery.
	 */
	struct ctf_trailer trailer;
	struct ctf_writer *writer;
	struct sink_block *block; /* holds the packets that the sink has yet to get, or is NULL */
	struct sink_file *file;
	char *name;
	struct file_limits limits;
	uint64_t file_number;
	uint64_t file_bytes; /* how many bytes the sink has been given for the current file */
	bool has_packet;     /* whether the current file has a packet */
	/*
	 * Whether a drain worker is writing the stream. A worker may write as many events as
	 * ctf_stream_fits_worker() allows, of types whose metadata has been flushed. It may record
	 * LOSS_BUFFER_FULL if ctf_stream_can_record_loss(), and it may flush the stream, which then
	 * keeps any loss that no event has followed.
	 */
	bool is_on_worker;
	enum stream_kind kind;
	struct pending_loss loss;
	/*
	 * A second stream, which reports the losses that no event follows; NULL until one is
	 * needed.
	 */
	struct ctf_stream *companion;
	const char *suffix; /* the suffix of the stream's file names, or "" */
};

/*
 * Creates the writer of one user's trace, or with KERNEL_UID of the kernel's. No event may be
 * written until ctf_writer_begin_part(). All the pointers are borrowed.
 */
struct ctf_writer *ctf_writer_create(const struct ctf_origin *origin, uint32_t uid,
				     struct trace_sink *sink, struct ctf_totals *totals);
/* Frees a writer and its streams. The sink must have been flushed. */
void ctf_writer_destroy(struct ctf_writer *writer);

/*
 * Begins a new trace in the sink's open part, with the writer's existing types and streams. If
 * `rewinds` is true, the trace's events may be earlier than the previous part's, as a snapshot's
 * are. The sink must be done with the previous part.
 */
void ctf_writer_begin_part(struct ctf_writer *writer, bool rewinds);
/* Flushes all the streams. Until the next part begins, no event may be written. */
void ctf_writer_end_part(struct ctf_writer *writer);

/* Returns the id of the stream class whose events have these contexts, and adds it if it is new. */
uint32_t ctf_writer_stream_class(struct ctf_writer *writer, const struct contexts *contexts);
/* Declares an event type in a stream class. Returns the id for ctf_event_begin(). */
uint32_t ctf_writer_add_type(struct ctf_writer *writer, uint32_t class,
			     const struct event_type *type);
/* Writes the metadata if types have been added. Flushing a stream's packets does this too. */
void ctf_writer_flush_metadata(struct ctf_writer *writer);
/*
 * Writes the metadata even if no type has been added. Call this after a change to the `origin` that
 * the writer was created with.
 */
void ctf_writer_rewrite_metadata(struct ctf_writer *writer);
/*
 * Flushes all the streams and the metadata. Any later event that precedes `time` is raised to it.
 */
void ctf_writer_flush_streams(struct ctf_writer *writer, uint64_t time);
/*
 * Reports the losses of blocks that the sink has dropped, from any trace, in a stream of this trace
 * that is called `name`. It does not add the losses to the totals, which have them already.
 */
void ctf_writer_report_unwritten(struct ctf_writer *writer, const char *name,
				 const struct sink_losses *losses);

/*
 * Adds a stream of a stream class. The writer owns the stream. Unless the trace is live, the
 * stream's file appears only with its first packet.
 */
struct ctf_stream *ctf_writer_add_stream(struct ctf_writer *writer, const char *name,
					 uint32_t class, uint32_t cpu, struct file_limits limits);
/* Adds a stream that will only ever report losses. The writer owns the stream. */
struct ctf_stream *ctf_writer_add_loss_stream(struct ctf_writer *writer, const char *name);

/* Sets the CPU and the PID namespace of a stream's next events. A change ends the open packet. */
void ctf_stream_set_cpu_and_ns(struct ctf_stream *stream, uint32_t cpu, uint32_t pid_ns);

/*
 * Notes that a stream's earlier events were overwritten in their ring. Call this before the first
 * event of a file. The file's packets are then numbered from 1 instead of 0, which tells readers
 * that the beginning is missing.
 */
static inline void ctf_stream_mark_overwritten(struct ctf_stream *stream)
{
	stream->packet.packet_seq_num += !stream->at && !stream->packet.packet_seq_num;
}

/* Records that `count` events were lost between the stream's latest time and `time`. */
void ctf_stream_record_loss(struct ctf_stream *stream, enum loss cause, uint64_t count,
			    uint64_t time);
/* Ends the open packet, and gives the stream's block and any pending loss to the sink. */
void ctf_stream_flush(struct ctf_stream *stream);

/* Returns whether `size` bytes of events are sure not to make the stream begin a new file. */
bool ctf_stream_fits_worker(const struct ctf_stream *stream, uint64_t size);
/* Returns false if a worker has the stream, and a loss could need the companion stream. */
bool ctf_stream_can_record_loss(const struct ctf_stream *stream);

/* The most bytes that an event's contexts and fields may take. */
enum { CTF_EVENT_MAX = SINK_BLOCK_SIZE / 2 };
/* The most nanoseconds by which an event with a short header may follow the previous one. */
enum { CTF_SHORT_STEP_MAX = INT32_MAX };

/*
 * The slow path of ctf_event_begin(). Opens a packet with room for an event of `size` bytes if that
 * is needed, and returns the event's time, raised if it would go back.
 */
uint64_t ctf_stream_prepare(struct ctf_stream *stream, uint64_t time, size_t size);

/*
 * Writes the short header of an event at `at`, and returns its end. `id` must fit 16 bits, and
 * `time` must be at most CTF_SHORT_STEP_MAX after the stream's previous time.
 */
static inline char *ctf_put_short_header(char *at, uint32_t id, uint64_t time)
{
	if (__builtin_expect(id < CTF_HEADER_WIDE, 1)) {
		*at++ = (char)id;
	} else {
		*at++ = (char)CTF_HEADER_WIDE;
		at = mempcpy(at, &id, sizeof(uint16_t));
	}
	return mempcpy(at, &time, sizeof(uint32_t));
}

/*
 * Writes an event's header, and returns where to put up to `size` bytes of contexts and fields. It
 * raises `*time` if that would go back. The event is forgotten unless ctf_event_end() follows.
 */
static inline char *ctf_event_begin(struct ctf_stream *stream, uint32_t id, uint64_t *time,
				    size_t size)
{
	if (__builtin_expect(*time < stream->time || stream->limit - stream->at <
							     (ptrdiff_t)(CTF_HEADER_MAX + size),
			     0))
		*time = ctf_stream_prepare(stream, *time, size);

	char *at = stream->at;
	if (__builtin_expect(*time - stream->time <= CTF_SHORT_STEP_MAX && id <= UINT16_MAX, 1))
		return ctf_put_short_header(at, id, *time);
	*at = (char)CTF_HEADER_EXTENDED;
	memcpy(at + 1, &id, sizeof(id));
	memcpy(at + 1 + sizeof(id), time, sizeof(*time));
	return at + CTF_HEADER_MAX;
}

/* Completes an event. `time` is as ctf_event_begin() left it, and `end` follows its last byte. */
static inline void ctf_event_end(struct ctf_stream *stream, uint64_t time, char *end)
{
	stream->at = end;
	stream->time = time;
	stream->events++;
}
