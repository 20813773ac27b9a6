#include "ctf/writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/random.h"

struct class
{
	struct contexts contexts;
	uint32_t type_count;
};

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
	struct class *classes;
	size_t class_count;
	uint64_t instances;
	struct ctf_stream **streams;
	size_t stream_count;
};

static void packet_break(struct ctf_stream *stream);

void ctf_writer_rewrite(struct ctf_writer *writer)
{
	if (!writer->has_folder)
		return;
	scoped_text struct text metadata = { 0 };
	metadata_begin(&metadata, writer->origin, writer->uuid, writer->uid);
	text_add(&metadata, writer->types.data, writer->types.length);
	spool_replace(writer->spool, &writer->metadata_file, &metadata);
	writer->types_written = writer->types.length;
}

void ctf_writer_flush(struct ctf_writer *writer)
{
	if (writer->types_written < writer->types.length)
		ctf_writer_rewrite(writer);
}

struct ctf_writer *ctf_writer_create(const struct ctf_origin *origin, uint32_t uid,
				     struct spool *spool, struct ctf_totals *totals)
{
	struct ctf_writer *writer = xcalloc(1, sizeof(*writer));
	*writer = (struct ctf_writer){ spool, totals, origin, uid,
				       .metadata_file = { .dir_fd = -1,
							  .name = xstrdup(CTF_METADATA_FILE) } };
	ctf_writer_class(writer, &origin->contexts);
	return writer;
}

/* To readers, each file is a stream of its own. The spool must be done with the last. */
static void file_begin(struct ctf_stream *stream, uint64_t number)
{
	struct ctf_writer *writer = stream->writer;
	stream->file_number = stream->limits.count ? number % stream->limits.count : number;
	stream->file_bytes = 0;
	writer->totals->streams++;
	free(stream->file.name);
	stream->file = (struct spool_file){
		.dir_fd = writer->metadata_file.dir_fd,
		.name = stream->limits.size ?
				xasprintf("%s_%" PRIu64, stream->name, stream->file_number) :
				xstrdup(stream->name),
	};
	stream->packet = (struct ctf_packet){ CTF_PACKET_MAGIC,
					      .stream_id = stream->packet.stream_id,
					      .stream_instance_id = writer->instances++,
					      .cpu_id = stream->packet.cpu_id };
	memcpy(stream->packet.uuid, writer->uuid, sizeof(writer->uuid));
	if (stream->file_number < stream->file_count) {
		unlinkat(stream->file.dir_fd, stream->file.name, 0);
		writer->totals->deleted += stream->file_events[stream->file_number];
		stream->file_events[stream->file_number] = 0;
	} else if (stream->limits.count) {
		*array_push(stream->file_events, stream->file_count) = 0;
	}
}

static void stream_begin(struct ctf_stream *stream)
{
	free(take_ptr(&stream->file_events));
	stream->file_count = 0;
	file_begin(stream, 0);
	// A reader must know of every stream before it passes the time of its first event.
	if (stream->writer->origin->is_live && stream->writer->has_folder) {
		stream->time = MAX(stream->time, stream->writer->totals->latest);
		packet_break(stream);
		ctf_stream_flush(stream);
	}
}

void ctf_writer_enter(struct ctf_writer *writer, int dir_fd, bool rewinds)
{
	writer->has_folder = true;
	writer->metadata_file.dir_fd = dir_fd;
	writer->metadata_file.size = 0;
	random_fill(writer->uuid, sizeof(writer->uuid));
	writer->uuid[6] = (writer->uuid[6] & 0x0f) | 0x40;
	writer->uuid[8] = (writer->uuid[8] & 0x3f) | 0x80;
	ctf_writer_rewrite(writer);
	for (size_t i = 0; i < writer->stream_count; i++) {
		writer->streams[i]->time = rewinds ? writer->origin->start :
						     writer->streams[i]->time;
		stream_begin(writer->streams[i]);
	}
}

void ctf_writer_settle(struct ctf_writer *writer, uint64_t time)
{
	for (size_t i = 0; i < writer->stream_count; i++) {
		ctf_stream_flush(writer->streams[i]);
		writer->streams[i]->time = MAX(writer->streams[i]->time, time);
	}
	writer->totals->latest = MAX(writer->totals->latest, time);
	ctf_writer_flush(writer);
}

void ctf_writer_leave(struct ctf_writer *writer)
{
	ctf_writer_settle(writer, 0);
	writer->has_folder = false;
}

void ctf_writer_destroy(struct ctf_writer *writer)
{
	for (size_t i = 0; i < writer->stream_count; i++) {
		free(writer->streams[i]->file.name);
		free(writer->streams[i]->name);
		free(writer->streams[i]->file_events);
		free(writer->streams[i]);
	}
	free(writer->streams);
	free(writer->classes);
	free(writer->metadata_file.name);
	text_destroy(&writer->types);
	free(writer);
}

uint32_t ctf_writer_class(struct ctf_writer *writer, const struct contexts *contexts)
{
	for (size_t i = 0; i < writer->class_count; i++)
		if (contexts_equal(&writer->classes[i].contexts, contexts))
			return i;
	metadata_add_class(&writer->types, contexts, writer->uid, writer->class_count);
	uint32_t class = writer->class_count;
	array_push(writer->classes, writer->class_count)->contexts = *contexts;
	enum domain domain = writer->uid == KERNEL_UID ? DOMAIN_KERNEL : DOMAIN_APPLICATIONS;
	if (contexts->later[domain].stacks && !writer->origin->is_fed)
		ctf_writer_add_type(writer, class,
				    &(struct event_type){ CTF_FILLER_EVENT, .level = LEVEL_LAST });
	return class;
}

uint32_t ctf_writer_add_type(struct ctf_writer *writer, uint32_t class,
			     const struct event_type *type)
{
	metadata_add_event(&writer->types, type, class, writer->classes[class].type_count);
	return writer->classes[class].type_count++;
}

struct ctf_stream *ctf_writer_add_stream(struct ctf_writer *writer, const char *name,
					 uint32_t class, uint32_t cpu, struct file_limits limits)
{
	struct ctf_stream *stream = xcalloc(1, sizeof(*stream));
	*stream = (struct ctf_stream){ .time = writer->origin->start,
				       .packet = { .stream_id = class, .cpu_id = cpu },
				       .writer = writer,
				       .name = xstrdup(name),
				       .limits = limits };
	stream_begin(stream);
	return *array_push(writer->streams, writer->stream_count) = stream;
}

static void packet_close(struct ctf_stream *stream)
{
	struct spool_block *block = stream->block;
	if (!stream->at || !block)
		return;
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
	stream->writer->totals->latest = MAX(stream->writer->totals->latest, stream->time);
	if (stream->events)
		stream->writer->totals->last_event =
			MAX(stream->writer->totals->last_event, stream->time);
	if (stream->file_events)
		stream->file_events[stream->file_number] += stream->events;
	stream->events = 0;
	stream->at = stream->limit = NULL;
}

void ctf_stream_flush(struct ctf_stream *stream)
{
	packet_close(stream);
	if (!stream->block)
		return;
	ctf_writer_flush(stream->writer);
	stream->file_bytes += stream->block->size;
	spool_append(stream->writer->spool, &stream->file, stream->block);
	stream->block = NULL;
}

static uint64_t room_in_file(const struct ctf_stream *stream)
{
	uint64_t used = stream->file_bytes + (stream->block ? stream->block->size : 0);
	return !stream->limits.size ? SPOOL_BLOCK_SIZE :
				      stream->limits.size - MIN(used, stream->limits.size);
}

/* Begins a packet at the stream's time, with room for this much after its header. */
static void packet_open(struct ctf_stream *stream, size_t room)
{
	packet_close(stream);
	size_t least = sizeof(stream->packet) + room + sizeof(stream->trailer);
	// An event that is larger than a file gets one to itself.
	if (room_in_file(stream) < least && stream->packet.packet_seq_num > 1) {
		ctf_stream_flush(stream);
		spool_wait(stream->writer->spool);
		file_begin(stream, stream->file_number + 1);
		packet_break(stream);
	}
	if (stream->block && stream->block->size + least > SPOOL_BLOCK_SIZE)
		ctf_stream_flush(stream);
	if (!stream->block) {
		stream->block = spool_take(stream->writer->spool);
		stream->block->since = stream->time;
	}
	char *start = stream->block->data + stream->block->size;
	stream->packet.timestamp_begin = stream->time;
	stream->at = start + sizeof(stream->packet);
	stream->limit =
		start +
		MIN(MAX(room_in_file(stream), least), SPOOL_BLOCK_SIZE - stream->block->size) -
		sizeof(stream->trailer);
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
	// In a stream that began late too, readers can count a loss only against an earlier packet.
	if (!stream->block && !stream->file_bytes)
		packet_open(stream, 0);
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

void ctf_writer_stir(struct ctf_writer *writer)
{
	for (size_t i = 0; i < writer->stream_count; i++) {
		packet_open(writer->streams[i], 0);
		ctf_stream_flush(writer->streams[i]);
	}
}
