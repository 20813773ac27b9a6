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
#include "event/loss.h"

/* A window begins at a multiple of the largest alignment. Several fit the processor's cache. */
enum { PACKET_HEAD_MAX = 4096, WINDOW_ALIGN = 4096, WINDOW_SIZE = 65536 };

static const char overrun[] = "an event runs past the end of its packet";
static const char cut_short[] = "the file ends inside a packet";

void decoder_init(struct decoder *decoder, const struct schema *schema, const char *path,
		  struct decoding *decoding)
{
	*decoder =
		(struct decoder){ .schema = schema, .path = xstrdup(path), .decoding = decoding };
	decoder->cursor.texts = &decoder->texts;
	for (size_t i = 0; i < COUNT_OF(decoder->scratch); i++)
		decoder->scratch[i] =
			xcalloc(schema->values_max + FIXED_LEAST, sizeof(struct value));
}

void decoder_destroy(struct decoder *decoder)
{
	text_destroy(&decoder->fed);
	text_destroy(&decoder->window);
	strings_destroy(&decoder->texts);
	for (size_t i = 0; i < COUNT_OF(decoder->scratch); i++)
		free(decoder->scratch[i]);
	free(decoder->path);
}

static inline uint64_t role_value(const struct part *part, const struct value *values,
				  enum role role, uint64_t otherwise)
{
	return part->roles[role] < 0 ? otherwise : values[part->roles[role]].number;
}

static void report(struct decoder *decoder, off_t offset, const char *what)
{
	decoder->gap = GAP_DAMAGE;
	decoder->decoding->on_damage(decoder->decoding->argument,
				     error_new("'%s' is damaged at offset %jd: %s", decoder->path,
					       (intmax_t)offset, what));
}

static inline uint64_t clock_to_ns(const struct decoder *decoder, uint64_t cycles)
{
	uint64_t frequency = decoder->schema->frequency;
	return frequency == NS_PER_S ? cycles : (unsigned __int128)cycles * NS_PER_S / frequency;
}

static inline int64_t clock_to_wall(const struct decoder *decoder, uint64_t cycles)
{
	return (int64_t)(clock_to_ns(decoder, cycles) + (uint64_t)decoder->schema->epoch_offset);
}

static inline void set_clock(struct decoder *decoder, uint64_t cycles)
{
	uint64_t time = clock_to_ns(decoder, cycles);
	decoder->event.wall_time = (int64_t)(time + (uint64_t)decoder->schema->epoch_offset);
	decoder->event.time = time;
	decoder->clock = cycles;
}

/* A stream's file is opened for each use, since a trace may have more than we have descriptors. */
struct opened {
	int fd;
	off_t size;
};

static void opened_close(struct opened *file)
{
	close_indirect(&file->fd);
}

/* With errno if fd is negative, and it is not fed. */
static struct opened stream_open(const struct decoder *decoder)
{
	if (decoder->is_fed)
		return (struct opened){ -1, (off_t)decoder->fed.length };
	struct stat info;
	int fd = open(decoder->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return (struct opened){ fd, fd >= 0 && fstat(fd, &info) == 0 ? info.st_size : 0 };
}

/* Gives how much there was. */
static size_t fetch(const struct decoder *decoder, const struct opened *file, void *into,
		    size_t size, off_t offset)
{
	size = MIN(size, (size_t)MAX(file->size - offset, 0));
	if (decoder->is_fed && size)
		memcpy(into, decoder->fed.data + offset, size);
	size_t done = decoder->is_fed ? size : 0;
	for (ssize_t count; done < size && (count = pread(file->fd, (char *)into + done,
							  size - done, offset + (off_t)done)) > 0;)
		done += count;
	return done;
}

static void window_fill(struct decoder *decoder, const struct opened *file, size_t size)
{
	decoder->window.length = 0;
	decoder->cursor.data = text_room(&decoder->window, size + LAYOUT_OVERREAD);
	decoder->window.length =
		fetch(decoder, file, decoder->cursor.data, size, decoder->window_offset);
	memset(decoder->cursor.data + decoder->window.length, 0, LAYOUT_OVERREAD);
	decoder->cursor.end = MIN(8 * decoder->window.length, decoder->content_left);
}

/* Moves it up to the cursor, and shows more of the packet. False if the file has no more. */
static bool window_slide(struct decoder *decoder)
{
	scoped(opened_close) struct opened file = stream_open(decoder);
	size_t passed = decoder->cursor.at / 8 & -WINDOW_ALIGN;
	size_t kept = decoder->window.length - passed;
	decoder->window_offset += (off_t)passed;
	decoder->content_left -= 8 * passed;
	decoder->cursor.at -= 8 * passed;
	window_fill(decoder, &file,
		    MIN(MAX(2 * kept, WINDOW_SIZE), (decoder->content_left + 7) / 8));
	return decoder->window.length > kept;
}

static void packet_leave(struct decoder *decoder)
{
	decoder->cursor.at = decoder->cursor.end = decoder->content_left = 0;
}

struct head {
	uint64_t content_bits;
	uint64_t size;
	uint64_t identity; /* of its stream among all traces, or 0 */
	const struct part *context;
	const struct value *values;
};

/* Puts the cursor after the next packet's head. Gives what is wrong with that, or NULL. */
static const char *head_read(struct decoder *decoder, const struct opened *file, struct head *ret)
{
	enum { UUID_BITS = 128 };
	struct bit_cursor *cursor = &decoder->cursor;
	decoder->window_offset = decoder->next_offset;
	decoder->content_left = UINT64_MAX;
	cursor->at = 0;
	window_fill(decoder, file, PACKET_HEAD_MAX);
	const struct part *header = &decoder->schema->packet_header;
	struct value *values = decoder->scratch[SCRATCH_HEADER];
	if (!layout_read(&header->layout, cursor, values))
		return cut_short;
	if (role_value(header, values, ROLE_MAGIC, CTF_PACKET_MAGIC) != CTF_PACKET_MAGIC)
		return "no packet begins here";
	decoder->stream =
		map_get(&decoder->schema->streams, role_value(header, values, ROLE_STREAM_ID, 0));
	if (!decoder->stream)
		return "the packet is of an unknown stream";

	*ret = (struct head){ .context = &decoder->stream->packet_context, .values = values };
	if (!decoder->schema->is_wefts && cursor->at > UUID_BITS)
		ret->identity = bytes_hash(HASH_START, cursor->data, cursor->at / 8);
	if (!layout_read(&ret->context->layout, cursor, values))
		return cut_short;
	uint64_t left = file->size - decoder->next_offset;
	uint64_t bits = role_value(ret->context, values, ROLE_PACKET_SIZE, 8 * left);
	ret->content_bits = role_value(ret->context, values, ROLE_CONTENT_SIZE, bits);
	ret->size = bits / 8;
	if (!bits || bits % 8 || ret->content_bits > bits || ret->content_bits < cursor->at)
		return "the packet's sizes make no sense";
	return ret->size > left ? cut_short : NULL;
}

static uint64_t head_value(const struct head *head, enum role role, uint64_t otherwise)
{
	return role_value(head->context, head->values, role, otherwise);
}

static struct stream_counts *find_counts(struct decoder *decoder, const struct head *head)
{
	uint64_t key = head->identity + head_value(head, ROLE_CPU, 0);
	struct stream_counts *counts = head->identity ? map_get(&decoder->decoding->streams, key) :
							&decoder->counts;
	if (!counts)
		map_put(&decoder->decoding->streams, key, counts = xcalloc(1, sizeof(*counts)));
	return counts;
}

/* Gives how many packets are missing before it. */
static uint64_t head_pass(struct decoder *decoder, const struct head *head)
{
	struct stream_counts *counts = find_counts(decoder, head);
	uint64_t expected = decoder->has_sequence ? decoder->sequence + 1 : 0;
	uint64_t sequence = head_value(head, ROLE_SEQUENCE, expected);
	uint64_t missing = decoder->has_sequence ? sequence - expected : 0;
	uint64_t discarded = head_value(head, ROLE_DISCARDED, 0);
	if (!decoder->next_offset && sequence > counts->packets) {
		decoder->gap = GAP_EDGE;
		// LTTng's count has the losses of the part that is missing too.
		counts->discarded = head->identity && !counts->packets ? discarded :
									 counts->discarded;
	}
	decoder->loss_due = discarded - MIN(discarded, counts->discarded);
	decoder->sequence = sequence;
	decoder->has_sequence = true;
	decoder->next_offset += (off_t)head->size;
	counts->packets = MAX(counts->packets, sequence + 1);
	counts->discarded = head->identity ? MAX(counts->discarded, discarded) : discarded;
	return missing;
}

static void packet_enter(struct decoder *decoder, const struct opened *file,
			 const struct head *head)
{
	struct ctf_trailer trailer = { 0 };
	if (decoder->schema->is_wefts && 8 * head->size - head->content_bits == 8 * sizeof(trailer))
		fetch(decoder, file, &trailer, sizeof(trailer),
		      decoder->next_offset + (off_t)(head->content_bits / 8));
	decoder->loss_cause = trailer.loss_cause;
	decoder->content_left = head->content_bits;
	decoder->cursor.end = MIN(decoder->cursor.end, head->content_bits);
	decoder->packet_end = head_value(head, ROLE_END, 0);
	decoder->packet_end = decoder->packet_end ? decoder->packet_end : UINT64_MAX;
	decoder->event = (struct event){
		.cpu = (int64_t)head_value(head, ROLE_CPU, -1),
		.pid_ns = trailer.pid_ns,
		.is_kernel = decoder->schema->is_kernel,
		.values = decoder->scratch[SCRATCH_PAYLOAD],
		.context = &decoder->stream->context.layout,
		.context_values = decoder->scratch[SCRATCH_CONTEXT],
		.pauses = decoder->schema->pauses.count ? &decoder->schema->pauses : NULL,
	};
	set_clock(decoder, head_value(head, ROLE_BEGIN, decoder->clock));
}

/* The offset of the next magic number after a damaged packet's, or the file's size. */
static off_t find_magic(const struct decoder *decoder, const struct opened *file)
{
	const struct layout *header = &decoder->schema->packet_header.layout;
	const uint32_t magic = header->is_big_endian ? __builtin_bswap32(CTF_PACKET_MAGIC) :
						       CTF_PACKET_MAGIC;
	char bytes[16384];
	off_t from = decoder->next_offset + 1;
	for (size_t count; (count = fetch(decoder, file, bytes, sizeof(bytes), from)) >= 4;
	     from += (off_t)count - 3) {
		const char *found = memmem(bytes, count, &magic, sizeof(magic));
		if (found)
			return from + (found - bytes);
	}
	return file->size;
}

static void make_loss(struct decoder *decoder, uint64_t count, uint64_t cause, uint64_t until)
{
	struct event *event = &decoder->event;
	event->type = NULL;
	event->gap = GAP_NONE;
	event->pid = event->tid = -1;
	event->lost = count;
	event->loss_cause = cause;
	event->loss_duration = until > decoder->clock && until != UINT64_MAX ?
				       clock_to_ns(decoder, until - decoder->clock) :
				       0;
}

static bool packet_next(struct decoder *decoder)
{
	struct text *fed = &decoder->fed;
	if (decoder->is_fed && (size_t)decoder->next_offset > fed->length / 2) {
		memmove(fed->data, fed->data + decoder->next_offset,
			fed->length -= decoder->next_offset);
		decoder->next_offset = 0;
	}
	scoped(opened_close) struct opened file = stream_open(decoder);
	if (file.fd < 0 && !decoder->is_fed)
		decoder->decoding->on_damage(decoder->decoding->argument,
					     error_os(errno, "cannot read '%s'", decoder->path));
	for (bool reported = false; decoder->next_offset < file.size; reported = true) {
		struct head head;
		const char *fault = head_read(decoder, &file, &head);
		if (!fault) {
			packet_enter(decoder, &file, &head);
			uint64_t missing = head_pass(decoder, &head);
			// LTTng leaves such gaps when it overwrites.
			if ((int64_t)missing > 0 && !decoder->schema->is_wefts)
				make_loss(decoder, missing, LOSS_OVERWRITTEN, 0);
			else if (missing)
				report(decoder, decoder->window_offset,
				       "packets are missing before this one");
			return true;
		}
		if (!reported)
			report(decoder, decoder->next_offset, fault);
		decoder->has_sequence = false;
		decoder->next_offset = find_magic(decoder, &file);
	}
	packet_leave(decoder);
	if (!decoder->is_fed)
		text_destroy(&decoder->window);
	return false;
}

bool decoder_skip(struct decoder *decoder, int64_t wall_time)
{
	if (decoder->content_left && (decoder->packet_end == UINT64_MAX ||
				      clock_to_wall(decoder, decoder->packet_end) >= wall_time))
		return false;
	scoped(opened_close) struct opened file = stream_open(decoder);
	decoder->event.wall_time = INT64_MIN;
	for (struct head head; !head_read(decoder, &file, &head); head_pass(decoder, &head)) {
		uint64_t end = head_value(&head, ROLE_END, 0);
		if (!end || clock_to_wall(decoder, end) >= wall_time) {
			decoder->event.wall_time =
				clock_to_wall(decoder, head_value(&head, ROLE_BEGIN, 0));
			break;
		}
	}
	decoder->loss_due = 0;
	decoder->gap = GAP_NONE;
	packet_leave(decoder);
	text_destroy(&decoder->window);
	return true;
}

struct header {
	uint64_t id;
	uint64_t clock;
	uint64_t end; /* its place */
};

static void header_read_part(const struct decoder *decoder, const struct part *part,
			     struct header *header)
{
	struct value *values = decoder->scratch[SCRATCH_HEADER];
	header->end = layout_read_at(&part->layout, &decoder->cursor, header->end, values);
	header->id = role_value(part, values, ROLE_ID, header->id);
	if (part->time_bits) {
		// The field has the clock's low bits, which have wrapped at most once.
		uint64_t mask = UINT64_MAX >> (64 - part->time_bits);
		header->clock += (values[part->roles[ROLE_TIME]].number - header->clock) & mask;
	}
}

static struct header header_read(const struct decoder *decoder)
{
	const struct stream_class *stream = decoder->stream;
	struct header header = { 0, decoder->clock, decoder->cursor.at };
	header_read_part(decoder, &stream->header, &header);
	for (size_t i = 0; i < stream->option_count; i++) {
		const struct header_option *option = &stream->options[i];
		uint64_t tag = decoder->scratch[SCRATCH_HEADER][stream->tag].number;
		if (tag >= option->low && tag <= option->high) {
			header_read_part(decoder, &option->part, &header);
			break;
		}
	}
	return header;
}

static void take_ids(struct decoder *decoder)
{
	const struct part *part = &decoder->stream->context;
	const struct value *contexts = decoder->scratch[SCRATCH_CONTEXT];
	decoder->event.pid = (int64_t)role_value(part, contexts, ROLE_VPID, decoder->schema->pid);
	decoder->event.tid = (int64_t)role_value(part, contexts, ROLE_VTID, -1);
}

void decoder_read_contexts(struct decoder *decoder, const char *data)
{
	const struct layout *layout = &decoder->stream->context.layout;
	for (size_t i = 0; i < layout->fixed_count; i++)
		decoder->scratch[SCRATCH_CONTEXT][i].number = fixed_read(&layout->fixed[i], data);
	take_ids(decoder);
}

/* Gives what is wrong with the event, and then has not moved; or NULL. */
static const char *event_read(struct decoder *decoder)
{
	const struct stream_class *stream = decoder->stream;
	const struct bit_cursor *cursor = &decoder->cursor;
	struct header header = header_read(decoder);
	if (header.end > cursor->end)
		return overrun;
	const struct event_class *class = map_get(&stream->events, header.id);
	if (!class)
		return "an event is of an unknown type";
	if (header.clock < decoder->clock || header.clock > decoder->packet_end)
		return "an event's time lies outside its packet's";

	struct value *contexts = decoder->scratch[SCRATCH_CONTEXT];
	struct value *values = decoder->scratch[SCRATCH_PAYLOAD];
	uint64_t at = layout_read_at(&stream->context.layout, cursor, header.end, contexts);
	at = layout_read_at(&class->context, cursor, at, values);
	at = layout_read_at(&class->payload, cursor, at, values);
	if (at > cursor->end)
		return overrun;
	if (at == cursor->at)
		return "an event has no size";

	struct event *event = &decoder->event;
	decoder->cursor.at = at;
	event->type = &class->type;
	event->type_index = class->index;
	take_ids(decoder);
	event->lost = 0;
	set_clock(decoder, header.clock);
	return NULL;
}

bool decoder_next(struct decoder *decoder)
{
	if (decoder->texts.count)
		strings_destroy(&decoder->texts);
	for (;;) {
		const char *fault = decoder->cursor.at < decoder->cursor.end ? event_read(decoder) :
									       overrun;
		if (!fault) {
			decoder->event.gap = decoder->gap;
			decoder->gap = GAP_NONE;
			return true;
		}
		if (fault == overrun && decoder->cursor.end < decoder->content_left) {
			if (window_slide(decoder))
				continue;
			fault = cut_short;
		}
		if (decoder->cursor.at < decoder->content_left)
			report(decoder, decoder->window_offset + (off_t)(decoder->cursor.at / 8),
			       fault);
		decoder->cursor.at = decoder->cursor.end = decoder->content_left;
		// A packet's count is taken as it ends, and those events were lost just before.
		if (decoder->loss_due) {
			make_loss(decoder, decoder->loss_due, decoder->loss_cause,
				  decoder->packet_end);
			decoder->loss_due = 0;
			return true;
		}
		if (!packet_next(decoder))
			return false;
		if (decoder->event.lost)
			return true;
	}
}
