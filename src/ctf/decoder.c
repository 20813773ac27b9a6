#include "ctf/decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "ctf/format.h"

enum { PACKET_HEAD_MAX = 4096 };

/* The parts of scratch, each of values_max values. */
enum { SCRATCH_HEADER, SCRATCH_CONTEXT, SCRATCH_PAYLOAD, SCRATCH_PARTS };

void decoder_init(struct decoder *decoder, const struct schema *schema, const char *path,
		  damage_handler *on_damage, void *argument)
{
	*decoder = (struct decoder){
		.schema = schema,
		.path = xstrdup(path),
		.on_damage = on_damage,
		.argument = argument,
		.scratch = xcalloc(SCRATCH_PARTS * schema->values_max, sizeof(struct value)),
	};
}

void decoder_destroy(struct decoder *decoder)
{
	text_destroy(&decoder->fed);
	text_destroy(&decoder->packet);
	free(decoder->scratch);
	free(decoder->path);
}

static struct value *scratch(const struct decoder *decoder, int part)
{
	return decoder->scratch + part * decoder->schema->values_max;
}

static uint64_t role_value(const struct part *part, const struct value *values, enum role role,
			   uint64_t otherwise)
{
	return part->roles[role] < 0 ? otherwise : values[part->roles[role]].number;
}

static void report(struct decoder *decoder, off_t offset, const char *what)
{
	decoder->on_damage(decoder->argument, error_new("'%s' is damaged at offset %jd: %s",
							decoder->path, (intmax_t)offset, what));
}

static uint64_t clock_to_ns(const struct decoder *decoder, uint64_t cycles)
{
	uint64_t frequency = decoder->schema->frequency;
	return frequency == NS_PER_S ? cycles : (unsigned __int128)cycles * NS_PER_S / frequency;
}

/* Reads on until the packet has size bytes, or the file ends. */
static void packet_fill(struct decoder *decoder, int fd, size_t size)
{
	struct text *packet = &decoder->packet;
	size_t wanted = size > packet->length ? size - packet->length : 0;
	char *into = text_room(packet, wanted + LAYOUT_OVERREAD);
	for (ssize_t count; wanted; wanted -= count, into += count, packet->length += count) {
		size_t at = decoder->packet_offset + packet->length;
		count = decoder->is_fed ? (ssize_t)MIN(wanted, decoder->fed.length - at) :
					  pread(fd, into, wanted, (off_t)at);
		if (decoder->is_fed)
			memcpy(into, decoder->fed.data + at, count);
		if (count <= 0)
			break;
	}
	memset(into, 0, LAYOUT_OVERREAD);
	decoder->cursor.data = packet->data;
}

static void note_sequence(struct decoder *decoder, uint64_t sequence)
{
	if (decoder->has_sequence && sequence != decoder->sequence + 1)
		report(decoder, decoder->packet_offset, "packets are missing before this one");
	decoder->sequence = sequence;
	decoder->has_sequence = true;
}

/* Gives what is wrong with the packet, or NULL. */
static const char *packet_load(struct decoder *decoder, int fd, uint64_t file_left)
{
	decoder->packet.length = 0;
	packet_fill(decoder, fd, PACKET_HEAD_MAX);
	struct bit_cursor cursor = { decoder->packet.data, 0, 8 * decoder->packet.length };
	const struct part *header = &decoder->schema->packet_header;
	struct value *head = scratch(decoder, SCRATCH_HEADER);
	if (!layout_read(&header->layout, &cursor, head))
		return "the file ends inside a packet";
	if (role_value(header, head, ROLE_MAGIC, CTF_PACKET_MAGIC) != CTF_PACKET_MAGIC)
		return "no packet begins here";
	decoder->stream =
		map_get(&decoder->schema->streams, role_value(header, head, ROLE_STREAM_ID, 0));
	if (!decoder->stream)
		return "the packet is of an unknown stream";

	const struct part *context = &decoder->stream->packet_context;
	struct value *values = scratch(decoder, SCRATCH_CONTEXT);
	if (!layout_read(&context->layout, &cursor, values))
		return "the file ends inside a packet";
	uint64_t bits = role_value(context, values, ROLE_PACKET_SIZE, 8 * file_left);
	cursor.end = role_value(context, values, ROLE_CONTENT_SIZE, bits);
	if (!bits || bits % 8 || cursor.end > bits || cursor.end < cursor.at)
		return "the packet's sizes make no sense";
	if (bits / 8 <= file_left)
		packet_fill(decoder, fd, bits / 8);
	if (decoder->packet.length < bits / 8)
		return "the file ends inside a packet";
	struct ctf_trailer trailer = { 0 };
	if (decoder->schema->has_trailers && bits - cursor.end == 8 * sizeof(trailer))
		memcpy(&trailer, decoder->packet.data + cursor.end / 8, sizeof(trailer));

	decoder->cursor = (struct bit_cursor){ decoder->packet.data, cursor.at, cursor.end };
	decoder->next_offset = decoder->packet_offset + (off_t)(bits / 8);
	decoder->clock = role_value(context, values, ROLE_BEGIN, decoder->clock);
	decoder->packet_end = role_value(context, values, ROLE_END, 0);
	if (context->roles[ROLE_SEQUENCE] >= 0)
		note_sequence(decoder, role_value(context, values, ROLE_SEQUENCE, 0));
	uint64_t discarded = role_value(context, values, ROLE_DISCARDED, 0);
	decoder->event = (struct event){
		.time = clock_to_ns(decoder, decoder->clock),
		.cpu = (int64_t)role_value(context, values, ROLE_CPU, -1),
		.pid = -1,
		.tid = -1,
		.pid_ns = trailer.pid_ns,
		.lost = discarded > decoder->discarded ? discarded - decoder->discarded : 0,
		.loss_cause = trailer.loss_cause,
	};
	decoder->discarded = discarded;
	return NULL;
}

/* The offset of the next magic number after a damaged packet's, or the file's size. */
static off_t find_magic(int fd, off_t from, off_t size)
{
	const uint32_t magic = CTF_PACKET_MAGIC;
	char window[16384];
	for (ssize_t count; (count = pread(fd, window, sizeof(window), from)) >= 4;
	     from += count - 3) {
		const char *found = memmem(window, count, &magic, sizeof(magic));
		if (found)
			return from + (found - window);
	}
	return size;
}

static bool packet_next_fed(struct decoder *decoder)
{
	struct text *fed = &decoder->fed;
	if ((size_t)decoder->next_offset > fed->length / 2) {
		memmove(fed->data, fed->data + decoder->next_offset,
			fed->length -= decoder->next_offset);
		decoder->next_offset = 0;
	}
	decoder->packet_offset = decoder->next_offset;
	const char *fault =
		fed->length ? packet_load(decoder, -1, fed->length - decoder->packet_offset) : NULL;
	if (fault) {
		report(decoder, 0, fault);
		fed->length = decoder->next_offset = 0;
	}
	return fed->length;
}

static bool packet_next(struct decoder *decoder)
{
	// Opened anew each time, since a trace may have more streams than we have descriptors.
	scoped_fd int fd = open(decoder->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat info;
	if (fd < 0 || fstat(fd, &info) < 0) {
		decoder->on_damage(decoder->argument,
				   error_os(errno, "cannot read '%s'", decoder->path));
		return false;
	}
	for (bool reported = false; decoder->next_offset < info.st_size; reported = true) {
		decoder->packet_offset = decoder->next_offset;
		const char *fault = packet_load(decoder, fd, info.st_size - decoder->packet_offset);
		if (!fault)
			return true;
		if (!reported)
			report(decoder, decoder->packet_offset, fault);
		decoder->has_sequence = false;
		decoder->next_offset = find_magic(fd, decoder->packet_offset + 1, info.st_size);
	}
	text_destroy(&decoder->packet);
	return false;
}

static bool header_read(struct decoder *decoder, const struct part *part, uint64_t *id)
{
	struct value *values = scratch(decoder, SCRATCH_HEADER);
	if (!layout_read(&part->layout, &decoder->cursor, values))
		return false;
	*id = role_value(part, values, ROLE_ID, *id);
	if (part->time_bits) {
		// The field has the clock's low bits, which have wrapped at most once.
		uint64_t mask = UINT64_MAX >> (64 - part->time_bits);
		decoder->clock += (values[part->roles[ROLE_TIME]].number - decoder->clock) & mask;
	}
	return true;
}

/* Gives what is wrong with the event, or NULL. */
static const char *event_read(struct decoder *decoder)
{
	static const char overrun[] = "an event runs past the end of its packet";
	const struct stream_class *stream = decoder->stream;
	uint64_t before = decoder->clock;
	uint64_t start = decoder->cursor.at;
	uint64_t id = 0;
	if (!header_read(decoder, &stream->header, &id))
		return overrun;
	for (size_t i = 0; i < stream->option_count; i++) {
		const struct header_option *option = &stream->options[i];
		uint64_t tag = scratch(decoder, SCRATCH_HEADER)[stream->tag].number;
		if (tag < option->low || tag > option->high)
			continue;
		if (!header_read(decoder, &option->part, &id))
			return overrun;
		break;
	}
	const struct event_class *class = map_get(&stream->events, id);
	if (!class)
		return "an event is of an unknown type";
	if (decoder->clock < before ||
	    (decoder->packet_end && decoder->clock > decoder->packet_end))
		return "an event's time lies outside its packet's";

	struct value *contexts = scratch(decoder, SCRATCH_CONTEXT);
	struct value *values = scratch(decoder, SCRATCH_PAYLOAD);
	if (!layout_read(&stream->context.layout, &decoder->cursor, contexts) ||
	    !layout_read(&class->context, &decoder->cursor, values) ||
	    !layout_read(&class->payload, &decoder->cursor, values))
		return overrun;
	if (decoder->cursor.at == start)
		return "an event has no size";

	struct event *event = &decoder->event;
	event->type = &class->type;
	event->type_index = class->index;
	event->time = clock_to_ns(decoder, decoder->clock);
	event->pid = (int64_t)role_value(&stream->context, contexts, ROLE_VPID, -1);
	event->tid = (int64_t)role_value(&stream->context, contexts, ROLE_VTID, -1);
	event->values = values;
	event->context = &stream->context.layout;
	event->context_values = contexts;
	event->lost = 0;
	return NULL;
}

bool decoder_next(struct decoder *decoder)
{
	for (;;) {
		if (decoder->cursor.at < decoder->cursor.end) {
			off_t offset = decoder->packet_offset + (off_t)(decoder->cursor.at / 8);
			const char *fault = event_read(decoder);
			if (!fault)
				return true;
			report(decoder, offset, fault);
			decoder->cursor.at = decoder->cursor.end;
		}
		if (!(decoder->is_fed ? packet_next_fed : packet_next)(decoder))
			return false;
		if (decoder->event.lost)
			return true;
	}
}
