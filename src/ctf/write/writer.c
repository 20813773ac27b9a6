#include "ctf/write/writer.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/random.h"
#include "ctf/common/packets.h"
#include "ctf/write/metadata_file.h"

struct stream_class_entry {
	struct contexts contexts;
	uint32_t type_count;
};

struct ctf_writer {
	struct trace_sink *sink;
	struct ctf_totals *totals;
	const struct ctf_origin *origin;
	uint32_t uid;
	bool is_in_part;
	uint8_t uuid[16];
	struct metadata_file metadata;
	char *path; /* the path of the trace within each part */
	struct stream_class_entry *classes;
	size_t class_count;
	uint64_t instances; /* how many stream files it has begun, in all parts */
	struct ctf_stream **streams;
	size_t stream_count;
	struct ctf_stream *unwritten; /* NULL until the sink has dropped a block */
};

static void write_empty_packet(struct ctf_stream *stream);

static void raise_to(_Atomic uint64_t *total, uint64_t value)
{
	for (uint64_t seen = *total; seen < value;)
		if (atomic_compare_exchange_weak(total, &seen, value))
			return;
}

void ctf_writer_rewrite_metadata(struct ctf_writer *writer)
{
	if (!writer->is_in_part)
		return;
	scoped_text struct text beginning = { 0 };
	metadata_begin(&beginning, writer->origin, writer->uuid, writer->uid);
	metadata_file_begin(&writer->metadata, &beginning);
}

void ctf_writer_flush_metadata(struct ctf_writer *writer)
{
	if (writer->is_in_part)
		metadata_file_flush(&writer->metadata);
}

struct ctf_writer *ctf_writer_create(const struct ctf_origin *origin, uint32_t uid,
				     struct trace_sink *sink, struct ctf_totals *totals)
{
	struct ctf_writer *writer = xcalloc(1, sizeof(*writer));
	*writer = (struct ctf_writer){ sink, totals, origin, .uid = uid };
	writer->path = uid == KERNEL_UID ? xstrdup("kernel") :
					   xasprintf("ust/uid/%" PRIu32 "/64-bit", uid);
	writer->metadata = (struct metadata_file){ sink, .trace = writer->path };
	ctf_writer_stream_class(writer, &origin->contexts);
	return writer;
}

/* The sink must be done with the file's blocks. */
static void file_end(struct ctf_stream *stream, bool may_delete)
{
	struct trace_sink *sink = stream->writer->sink;
	free(stream->file->listed);
	sink->ops->close_stream(sink, take_ptr(&stream->file), may_delete);
}

/* To readers, each file is a stream of its own. */
static void file_begin(struct ctf_stream *stream, uint64_t number)
{
	struct ctf_writer *writer = stream->writer;
	stream->file_number = stream->limits.count ? number % stream->limits.count : number;
	stream->file_bytes = 0;
	stream->has_packet = false;
	scoped_free char *name = stream->limits.size ?
					 xasprintf("%s_%" PRIu64 "%s", stream->name,
						   stream->file_number, stream->suffix) :
					 xasprintf("%s%s", stream->name, stream->suffix);
	stream->file = writer->sink->ops->open_stream(writer->sink, writer->path, name,
						      stream->limits.count != 0);
	stream->packet = (struct ctf_packet){ CTF_PACKET_MAGIC,
					      .stream_id = stream->packet.stream_id,
					      .stream_instance_id = writer->instances++,
					      .cpu_id = stream->packet.cpu_id };
	memcpy(stream->packet.uuid, writer->uuid, sizeof(writer->uuid));
}

static void stream_begin(struct ctf_stream *stream)
{
	file_begin(stream, 0);
	// A reader must know of every stream before it passes the time of its first event.
	if (stream->writer->origin->is_live && stream->writer->is_in_part) {
		sink_recall_streams(stream->writer->sink);
		stream->time = MAX(stream->time, stream->writer->totals->latest);
		write_empty_packet(stream);
		ctf_stream_flush(stream);
	}
}

void ctf_writer_begin_part(struct ctf_writer *writer, bool rewinds)
{
	writer->is_in_part = true;
	random_fill(writer->uuid, sizeof(writer->uuid));
	writer->uuid[6] = (writer->uuid[6] & 0x0f) | 0x40;
	writer->uuid[8] = (writer->uuid[8] & 0x3f) | 0x80;
	ctf_writer_rewrite_metadata(writer);
	for (size_t i = 0; i < writer->stream_count; i++) {
		writer->streams[i]->time = rewinds ? writer->origin->start :
						     writer->streams[i]->time;
		file_end(writer->streams[i], false);
		stream_begin(writer->streams[i]);
	}
}

void ctf_writer_flush_streams(struct ctf_writer *writer, uint64_t time)
{
	sink_recall_streams(writer->sink);
	for (size_t i = 0; i < writer->stream_count; i++) {
		ctf_stream_flush(writer->streams[i]);
		writer->streams[i]->time = MAX(writer->streams[i]->time, time);
	}
	raise_to(&writer->totals->latest, time);
	ctf_writer_flush_metadata(writer);
}

void ctf_writer_end_part(struct ctf_writer *writer)
{
	ctf_writer_flush_streams(writer, 0);
	writer->is_in_part = false;
}

void ctf_writer_destroy(struct ctf_writer *writer)
{
	for (size_t i = 0; i < writer->stream_count; i++) {
		file_end(writer->streams[i], false);
		free(writer->streams[i]->name);
		free(writer->streams[i]);
	}
	free(writer->streams);
	free(writer->classes);
	free(writer->path);
	metadata_file_destroy(&writer->metadata);
	free(writer);
}

uint32_t ctf_writer_stream_class(struct ctf_writer *writer, const struct contexts *contexts)
{
	for (size_t i = 0; i < writer->class_count; i++)
		if (contexts_equal(&writer->classes[i].contexts, contexts))
			return i;
	scoped_text struct text declaration = { 0 };
	metadata_add_stream_class(&declaration, contexts, writer->uid, writer->class_count);
	metadata_file_declare(&writer->metadata, &declaration);
	uint32_t class = writer->class_count;
	array_push(writer->classes, writer->class_count)->contexts = *contexts;
	enum domain domain = writer->uid == KERNEL_UID ? DOMAIN_KERNEL : DOMAIN_APPLICATIONS;
	if (contexts->extra[domain].stacks && !writer->sink->ops->is_private)
		ctf_writer_add_type(writer, class,
				    &(struct event_type){ CTF_FILLER_EVENT, .level = LEVEL_LAST });
	return class;
}

uint32_t ctf_writer_add_type(struct ctf_writer *writer, uint32_t class,
			     const struct event_type *type)
{
	scoped_text struct text declaration = { 0 };
	metadata_add_event(&declaration, type, class, writer->classes[class].type_count);
	metadata_file_declare(&writer->metadata, &declaration);
	return writer->classes[class].type_count++;
}

static struct ctf_stream *stream_create(struct ctf_writer *writer, const char *name, uint32_t class,
					uint32_t cpu, struct file_limits limits)
{
	struct ctf_stream *stream = xcalloc(1, sizeof(*stream));
	*stream = (struct ctf_stream){ .time = writer->origin->start,
				       .packet = { .stream_id = class, .cpu_id = cpu },
				       .writer = writer,
				       .name = xstrdup(name),
				       .suffix = "",
				       .limits = limits };
	return *array_push(writer->streams, writer->stream_count) = stream;
}

struct ctf_stream *ctf_writer_add_stream(struct ctf_writer *writer, const char *name,
					 uint32_t class, uint32_t cpu, struct file_limits limits)
{
	struct ctf_stream *stream = stream_create(writer, name, class, cpu, limits);
	stream_begin(stream);
	return stream;
}

struct ctf_stream *ctf_writer_add_loss_stream(struct ctf_writer *writer, const char *name)
{
	struct ctf_stream *stream =
		ctf_writer_add_stream(writer, name, 0, 0, (struct file_limits){ 0 });
	stream->kind = STREAM_LOSSES;
	return stream;
}

/* Hands the open packet, even an empty one, to the block, together with the pending loss. */
static void packet_finish(struct ctf_stream *stream, struct pending_loss loss)
{
	struct sink_block *block = stream->block;
	struct ctf_totals *totals = stream->writer->totals;
	char *start = block->data + block->size;
	stream->packet.timestamp_end = stream->time;
	stream->packet.content_size = 8 * (stream->at - start);
	stream->packet.packet_size = stream->packet.content_size + 8 * sizeof(stream->trailer);
	stream->packet.events_discarded += loss.count;
	stream->trailer.loss_cause = loss.cause;
	memcpy(start, &stream->packet, sizeof(stream->packet));
	memcpy(stream->at, &stream->trailer, sizeof(stream->trailer));
	stream->packet.packet_seq_num++;
	stream->has_packet = true;

	if (!block->events && !block->discarded)
		block->losses.since = stream->packet.timestamp_begin;
	block->losses.until = stream->time;
	block->losses.counts[LOSS_WRITE_FAILED] += stream->events;
	block->losses.counts[loss.cause] += loss.count;
	block->last_packet = block->size;
	block->size += stream->packet.packet_size / 8;
	block->packets++;
	block->events += stream->events;
	block->discarded += loss.count;
	totals->events += stream->events;
	totals->bytes += stream->packet.packet_size / 8;
	raise_to(&totals->latest, stream->time);
	if (stream->events)
		raise_to(&totals->last_event, stream->time);
	if (stream->events && stream->writer->origin->trim_step && !stream->limits.size)
		*array_push(stream->file->listed, stream->file->listed_count) =
			(struct listed_packet){ stream->time, stream->packet.content_size,
						stream->events };
	stream->events = 0;
	stream->at = stream->limit = NULL;
}

static struct pending_loss take_pending_loss(struct ctf_stream *stream)
{
	struct pending_loss loss = stream->loss;
	stream->loss = (struct pending_loss){ 0 };
	return loss;
}

/* Ends the open packet, if there is one. A packet that never got an event is forgotten. */
static void packet_close(struct ctf_stream *stream)
{
	if (stream->events)
		packet_finish(stream, take_pending_loss(stream));
	stream->at = stream->limit = NULL;
}

static void flush_block(struct ctf_stream *stream)
{
	if (!stream->block)
		return;
	if (!stream->is_on_worker)
		ctf_writer_flush_metadata(stream->writer);
	stream->file_bytes += stream->block->size;
	struct trace_sink *sink = stream->writer->sink;
	sink->ops->append_packets(sink, stream->file, take_ptr(&stream->block));
}

static uint64_t room_in_file(const struct ctf_stream *stream)
{
	uint64_t used = stream->file_bytes + (stream->block ? stream->block->size : 0);
	return !stream->limits.size ? SINK_BLOCK_SIZE :
				      stream->limits.size - MIN(used, stream->limits.size);
}

/* Begins a packet of at least this size in the current file, at the stream's time. */
static void packet_reserve(struct ctf_stream *stream, size_t min_size)
{
	if (stream->block && stream->block->size + min_size > SINK_BLOCK_SIZE) {
		stream->block->has_sequel = true;
		flush_block(stream);
	}
	uint64_t trim_step = stream->writer->origin->trim_step;
	if (!stream->block) {
		stream->block = stream->writer->sink->ops->take_block(stream->writer->sink);
		stream->block->reports_unwritten = stream->kind == STREAM_UNWRITTEN;
		stream->block->may_bypass_cache = !stream->limits.size && !trim_step &&
						  !stream->writer->origin->is_live;
	}
	uint64_t wanted = MIN(room_in_file(stream), trim_step ? min_size + trim_step : UINT64_MAX);
	char *start = stream->block->data + stream->block->size;
	stream->packet.timestamp_begin = stream->time;
	stream->at = start + sizeof(stream->packet);
	stream->limit = start + MIN(MAX(wanted, min_size), SINK_BLOCK_SIZE - stream->block->size) -
			sizeof(stream->trailer);
}

static void write_empty_packet(struct ctf_stream *stream)
{
	packet_reserve(stream, EMPTY_PACKET_SIZE);
	packet_finish(stream, (struct pending_loss){ 0 });
}

/* Goes on in the next file, unless this one has room for a packet of this size after all. */
static void rotate_file(struct ctf_stream *stream, size_t min_size)
{
	flush_block(stream);
	sink_flush(stream->writer->sink);
	// Blocks that were dropped take no room, and must not push out the files that have events.
	stream->file_bytes = MAX((uint64_t)stream->file->size, EMPTY_PACKET_SIZE);
	// An event that is larger than a file gets one to itself.
	if (room_in_file(stream) >= min_size || stream->file_bytes == EMPTY_PACKET_SIZE)
		return;
	file_end(stream, stream->limits.count != 0);
	file_begin(stream, stream->file_number + 1);
}

/* Begins a packet at the stream's time, with room for this much after its header. */
static void packet_open(struct ctf_stream *stream, size_t room)
{
	size_t min_size = EMPTY_PACKET_SIZE + room;
	if (room_in_file(stream) < min_size && stream->packet.packet_seq_num > 1)
		rotate_file(stream, min_size);
	// Readers count a loss against an earlier packet, even where the start was overwritten.
	if (!stream->has_packet && (!stream->packet.packet_seq_num || stream->loss.count))
		write_empty_packet(stream);
	packet_reserve(stream, min_size);
}

/* Reports the stream's pending loss in a packet that has no event. */
static void write_loss_packet(struct ctf_stream *stream)
{
	// Babeltrace takes a loss to begin where the previous packet ends.
	if (stream->has_packet && stream->packet.timestamp_end != stream->time) {
		packet_open(stream, 0);
		packet_finish(stream, (struct pending_loss){ 0 });
	}
	packet_open(stream, 0);
	stream->time = stream->loss.until;
	packet_finish(stream, take_pending_loss(stream));
}

/* Has the companion stream report the pending loss, which no event can. */
static void report_loss_in_companion(struct ctf_stream *stream)
{
	if (!stream->companion) {
		stream->companion = stream_create(stream->writer, stream->name,
						  stream->packet.stream_id, 0, stream->limits);
		stream->companion->kind = STREAM_LOSSES;
		stream->companion->suffix = LOSS_STREAM_SUFFIX;
		file_begin(stream->companion, 0);
	}
	struct ctf_stream *companion = stream->companion;
	companion->packet.cpu_id = stream->packet.cpu_id;
	companion->trailer = stream->trailer;
	// Recovery must not skip the events that are still in the stream's block.
	companion->trailer.position = stream->block ? 0 : stream->trailer.position;
	companion->loss = take_pending_loss(stream);
	companion->time = MAX(companion->time, stream->time);
	stream->time = companion->loss.until = MAX(companion->loss.until, companion->time);
	write_loss_packet(companion);
	flush_block(companion);
}

void ctf_stream_flush(struct ctf_stream *stream)
{
	packet_close(stream);
	flush_block(stream);
	if (stream->loss.count && !stream->is_on_worker)
		report_loss_in_companion(stream);
}

bool ctf_stream_fits_worker(const struct ctf_stream *stream, uint64_t size)
{
	// A block's worth of room covers the heads of packets, and the room that an event reserves.
	return !stream->limits.size || room_in_file(stream) >= size + SINK_BLOCK_SIZE;
}

bool ctf_stream_can_record_loss(const struct ctf_stream *stream)
{
	return !stream->is_on_worker || !stream->writer->origin->is_live;
}

uint64_t ctf_stream_prepare(struct ctf_stream *stream, uint64_t time, size_t size)
{
	bool has_room = stream->limit - stream->at >= (ptrdiff_t)(CTF_HEADER_MAX + size);
	if (!has_room)
		packet_close(stream);
	// A live reader may have been brought past the previous packet's end, where Babeltrace
	// would begin this loss.
	if (stream->loss.count && stream->writer->origin->is_live &&
	    stream->packet.timestamp_end != stream->time)
		report_loss_in_companion(stream);
	uint64_t earliest = MAX(stream->time, stream->loss.until);
	if (time < earliest)
		stream->writer->totals->clamped++;
	time = MAX(time, earliest);
	if (stream->loss.count) {
		// This packet runs from the start of the loss to the one event that follows it.
		packet_open(stream, CTF_HEADER_MAX + size);
		stream->limit = stream->at;
	} else if (!has_room) {
		if (!stream->packet.packet_seq_num)
			write_empty_packet(stream);
		stream->time = time;
		packet_open(stream, CTF_HEADER_MAX + size);
	}
	return time;
}

void ctf_stream_set_cpu_and_ns(struct ctf_stream *stream, uint32_t cpu, uint32_t pid_ns)
{
	if (cpu == stream->packet.cpu_id && pid_ns == stream->trailer.pid_ns)
		return;
	packet_close(stream);
	stream->packet.cpu_id = cpu;
	stream->trailer.pid_ns = pid_ns;
}

void ctf_stream_record_loss(struct ctf_stream *stream, enum loss cause, uint64_t count,
			    uint64_t time)
{
	packet_close(stream);
	if (stream->loss.count && stream->loss.cause != cause)
		report_loss_in_companion(stream);
	// The events and losses of dropped blocks have been counted already.
	if (stream->kind != STREAM_UNWRITTEN)
		stream->writer->totals->lost[cause] += count;
	stream->loss = (struct pending_loss){ stream->loss.count + count, cause,
					      MAX(MAX(time, stream->time), stream->loss.until) };
	// Companion streams are for Trace Compass, which never sees a private sink's trace.
	if (stream->kind != STREAM_EVENTS || stream->writer->sink->ops->is_private)
		write_loss_packet(stream);
}

void ctf_writer_report_unwritten(struct ctf_writer *writer, const char *name,
				 const struct sink_losses *losses)
{
	if (!writer->unwritten) {
		writer->unwritten = ctf_writer_add_loss_stream(writer, name);
		writer->unwritten->kind = STREAM_UNWRITTEN;
	}
	struct ctf_stream *stream = writer->unwritten;
	// The stream's time can go back to the start of the loss only if it has no packet yet.
	stream->time = stream->has_packet ? MAX(stream->time, losses->since) : losses->since;
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		enum loss cause = (LOSS_WRITE_FAILED + loss) % LOSS_COUNT;
		if (losses->counts[cause])
			ctf_stream_record_loss(stream, cause, losses->counts[cause], losses->until);
	}
	ctf_stream_flush(stream);
}
