#include "ctf/writer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/random.h"

struct ctf_writer {
	struct spool *spool;
	struct ctf_totals *totals;
	const struct ctf_origin *origin;
	uint32_t uid;
	bool has_folder;
	uint8_t uuid[16];
	struct text types; /* the metadata after its beginning */
	size_t types_written;
	struct spool_file metadata_file;
	uint32_t type_count;
	struct ctf_stream **streams;
	size_t stream_count;
};

static void write_metadata(struct ctf_writer *writer)
{
	scoped_text struct text metadata = { 0 };
	metadata_begin(&metadata, writer->origin, writer->uuid, writer->uid);
	text_add(&metadata, writer->types.data, writer->types.length);
	spool_replace(writer->spool, &writer->metadata_file, &metadata);
	writer->types_written = writer->types.length;
}

void ctf_writer_flush(struct ctf_writer *writer)
{
	if (writer->has_folder && writer->types_written < writer->types.length)
		write_metadata(writer);
}

struct ctf_writer *ctf_writer_create(const struct ctf_origin *origin, uint32_t uid,
				     struct spool *spool, struct ctf_totals *totals)
{
	struct ctf_writer *writer = xcalloc(1, sizeof(*writer));
	*writer = (struct ctf_writer){ spool, totals, origin, uid,
				       .metadata_file = { -1, xstrdup(CTF_METADATA_FILE), 0 } };
	return writer;
}

static void stream_begin(struct ctf_stream *stream, size_t index)
{
	const struct ctf_writer *writer = stream->writer;
	stream->file = (struct spool_file){ writer->metadata_file.dir_fd, stream->file.name, 0 };
	stream->packet = (struct ctf_packet){ CTF_PACKET_MAGIC, .stream_instance_id = index,
					      .cpu_id = stream->packet.cpu_id };
	memcpy(stream->packet.uuid, writer->uuid, sizeof(writer->uuid));
}

void ctf_writer_enter(struct ctf_writer *writer, int dir_fd, bool rewinds)
{
	writer->has_folder = true;
	writer->metadata_file.dir_fd = dir_fd;
	writer->metadata_file.size = 0;
	random_fill(writer->uuid, sizeof(writer->uuid));
	writer->uuid[6] = (writer->uuid[6] & 0x0f) | 0x40;
	writer->uuid[8] = (writer->uuid[8] & 0x3f) | 0x80;
	for (size_t i = 0; i < writer->stream_count; i++) {
		stream_begin(writer->streams[i], i);
		writer->streams[i]->time = rewinds ? writer->origin->start :
						     writer->streams[i]->time;
	}
	write_metadata(writer);
}

void ctf_writer_leave(struct ctf_writer *writer)
{
	for (size_t i = 0; i < writer->stream_count; i++)
		ctf_stream_flush(writer->streams[i]);
	ctf_writer_flush(writer);
	writer->has_folder = false;
}

void ctf_writer_destroy(struct ctf_writer *writer)
{
	for (size_t i = 0; i < writer->stream_count; i++) {
		free(writer->streams[i]->file.name);
		free(writer->streams[i]);
	}
	free(writer->streams);
	free(writer->metadata_file.name);
	text_destroy(&writer->types);
	free(writer);
}

uint32_t ctf_writer_add_type(struct ctf_writer *writer, const struct event_type *type)
{
	metadata_add_event(&writer->types, type, writer->type_count);
	return writer->type_count++;
}

struct ctf_stream *ctf_writer_add_stream(struct ctf_writer *writer, const char *name)
{
	struct ctf_stream *stream = xcalloc(1, sizeof(*stream));
	stream->writer = writer;
	stream->time = writer->origin->start;
	stream->file.name = xstrdup(name);
	stream_begin(stream, writer->stream_count);
	return *array_push(writer->streams, writer->stream_count) = stream;
}

static void packet_close(struct ctf_stream *stream)
{
	if (!stream->at)
		return;
	struct spool_block *block = stream->block;
	char *start = block->data + block->size;
	stream->packet.timestamp_end = stream->time;
	stream->packet.content_size = 8 * (stream->at - start);
	stream->packet.packet_size = stream->packet.content_size + 8 * sizeof(stream->trailer);
	memcpy(start, &stream->packet, sizeof(stream->packet));
	memcpy(stream->at, &stream->trailer, sizeof(stream->trailer));
	stream->packet.packet_seq_num++;

	block->size = stream->at + sizeof(stream->trailer) - block->data;
	block->stake[LOSS_WRITE_FAILED] += stream->events;
	stream->writer->totals->events += stream->events;
	stream->events = 0;
	stream->at = stream->limit = NULL;
}

void ctf_stream_flush(struct ctf_stream *stream)
{
	packet_close(stream);
	if (!stream->block)
		return;
	ctf_writer_flush(stream->writer);
	spool_append(stream->writer->spool, &stream->file, stream->block);
	stream->block = NULL;
}

/* Begins a packet at the stream's time, with room for this much after its header. */
static void packet_open(struct ctf_stream *stream, size_t room)
{
	packet_close(stream);
	const size_t limit = SPOOL_BLOCK_SIZE - sizeof(stream->trailer);
	if (stream->block && stream->block->size + sizeof(stream->packet) + room > limit)
		ctf_stream_flush(stream);
	if (!stream->block) {
		stream->block = spool_take(stream->writer->spool);
		stream->block->since = stream->time;
	}
	stream->packet.timestamp_begin = stream->time;
	stream->at = stream->block->data + stream->block->size + sizeof(stream->packet);
	stream->limit = stream->block->data + limit;
}

/* Ends the open packet, or writes the empty one that a stream begins with. */
static void packet_break(struct ctf_stream *stream)
{
	if (!stream->at && !stream->packet.packet_seq_num)
		packet_open(stream, 0);
	packet_close(stream);
}

uint64_t ctf_stream_prepare(struct ctf_stream *stream, uint64_t time, size_t size)
{
	stream->writer->totals->clamped += time < stream->time;
	time = MAX(time, stream->time);
	if ((size_t)(stream->limit - stream->at) < CTF_HEADER_MAX + size) {
		packet_break(stream);
		stream->time = time;
		packet_open(stream, CTF_HEADER_MAX + size);
	}
	return time;
}

void ctf_stream_set_place(struct ctf_stream *stream, uint32_t cpu, uint32_t pid_ns)
{
	if (cpu == stream->packet.cpu_id && pid_ns == stream->trailer.pid_ns)
		return;
	packet_close(stream);
	stream->packet.cpu_id = cpu;
	stream->trailer.pid_ns = pid_ns;
}

void ctf_stream_lose(struct ctf_stream *stream, enum loss cause, uint64_t count, uint64_t time)
{
	// A packet of its own, whose times are those between which the events are missing.
	packet_break(stream);
	packet_open(stream, 0);
	stream->time = MAX(time, stream->time);
	stream->packet.events_discarded += count;
	stream->trailer.loss_cause = cause;
	stream->block->stake[cause] += count;
	stream->writer->totals->lost[cause] += count;
	packet_close(stream);
}
