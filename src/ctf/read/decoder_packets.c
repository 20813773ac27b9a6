#include "ctf/read/decoder_packets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctf/common/format.h"
#include "ctf/read/nested_fields.h"
#include "event/loss.h"

/* A window begins at a multiple of the largest alignment. Several fit the processor's cache. */
enum {
	PACKET_HEAD_USUAL = 4096,
	PACKET_HEAD_MAX = 1 << 24,
	WINDOW_ALIGN = 4096,
	WINDOW_SIZE = 65536
};

const char truncated_file[] = "the file ends inside a packet";

void decoder_report(struct decoder *decoder, off_t offset, const char *what)
{
	decoder->gap = GAP_DAMAGE;
	decoder->shared->on_damage(decoder->shared->argument,
				   error_new("'%s' is damaged at offset %jd: %s", decoder->path,
					     (intmax_t)offset, what));
}

static inline int64_t clock_to_wall(const struct decoder *decoder, uint64_t cycles)
{
	return (int64_t)(clock_to_ns(decoder, cycles) + decoder->epoch_offset);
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
	if (decoder->in_memory)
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
	if (decoder->in_memory && size)
		memcpy(into, decoder->fed.data + offset, size);
	size_t done = decoder->in_memory ? size : 0;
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

bool decoder_slide_window(struct decoder *decoder)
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

struct packet_head {
	uint64_t content_bits;
	uint64_t size;
	/* The size of the packet header if that identifies its stream among all traces, or 0. */
	size_t identity_size;
	const struct scope_layout *context;
	const struct value *values;
};

static uint64_t head_value(const struct packet_head *head, enum role role, uint64_t otherwise)
{
	return role_value(head->context, head->values, role, otherwise);
}

/* The same for a counter, which may have wrapped since it had the previous value. */
static uint64_t head_counter(const struct packet_head *head, enum role role, uint64_t previous)
{
	unsigned bits = head->context->bits[role];
	return bits ? counter_extend(previous, head_value(head, role, 0), bits) : previous;
}

/* Returns UINT64_MAX if the time is unknown: LTTng leaves it 0 in a packet that it never closed. */
static uint64_t head_end_time(const struct packet_head *head)
{
	uint64_t end = head->context->bits[ROLE_END] == 64 ? head_value(head, ROLE_END, 0) : 0;
	return end ? end : UINT64_MAX;
}

static void use_stream_schema(struct decoder *decoder, const struct stream_schema *stream)
{
	decoder->stream = stream;
	decoder->frequency = stream->frequency;
	decoder->epoch_offset = (uint64_t)decoder->schema->epoch_offset + stream->epoch_shift;
	decoder->scopes.layouts[CTF_PACKET_CONTEXT] = &stream->packet_context.layout;
	decoder->scopes.layouts[CTF_EVENT_HEADER] = &stream->header.layout;
	decoder->scopes.layouts[CTF_STREAM_CONTEXT] = &stream->context.layout;
}

/* Reads a packet's header and context from the start of the window. Returns a fault, or NULL. */
static const char *head_parse(struct decoder *decoder, struct packet_head *ret)
{
	enum { UUID_BITS = 128 };
	const struct schema *schema = decoder->schema;
	struct bit_cursor *cursor = &decoder->cursor;
	const struct scope_layout *header = &schema->packet_header;
	struct value *values = decoder->scopes.values[CTF_PACKET_HEADER];
	cursor->at = 0;
	strings_destroy(&decoder->scopes.texts);
	if (!layout_read(&header->layout, cursor, values))
		return take_fault(decoder, truncated_file);
	if ((uint32_t)role_value(header, values, ROLE_MAGIC, CTF_PACKET_MAGIC) != CTF_PACKET_MAGIC)
		return "no packet begins here";
	const struct stream_schema *stream =
		map_get(&schema->streams,
			role_value(header, values, ROLE_STREAM_ID, schema->default_stream_id));
	if (!stream)
		return "the packet is of an unknown stream";
	use_stream_schema(decoder, stream);

	values = decoder->scopes.values[CTF_PACKET_CONTEXT];
	*ret = (struct packet_head){ .context = &stream->packet_context, .values = values };
	bool names_stream = header->roles[ROLE_INSTANCE_ID] >= 0 ||
			    ret->context->roles[ROLE_CPU] >= 0;
	if (!schema->is_wefts && cursor->at > UUID_BITS && names_stream)
		ret->identity_size = cursor->at / 8;
	return layout_read(&ret->context->layout, cursor, values) ?
		       NULL :
		       take_fault(decoder, truncated_file);
}

/* Puts the cursor after the next packet's head. Gives what is wrong with that, or NULL. */
static const char *head_read(struct decoder *decoder, const struct opened *file,
			     struct packet_head *ret)
{
	decoder->window_offset = decoder->next_offset;
	decoder->content_left = UINT64_MAX;
	const char *fault = truncated_file;
	for (size_t size = PACKET_HEAD_USUAL; fault == truncated_file && size <= PACKET_HEAD_MAX;
	     size *= 8) {
		window_fill(decoder, file, size);
		fault = head_parse(decoder, ret);
		if (decoder->window.length < size)
			break;
	}
	if (fault)
		return fault;
	// Either size stands in for the other. Without both, the packet is the rest of the file.
	uint64_t left = file->size - decoder->next_offset;
	uint64_t bits = head_value(ret, ROLE_PACKET_SIZE,
				   bits_align(head_value(ret, ROLE_CONTENT_SIZE, 8 * left), 8));
	ret->content_bits = head_value(ret, ROLE_CONTENT_SIZE, bits);
	ret->size = bits / 8;
	if (!bits || bits % 8 || ret->content_bits > bits || ret->content_bits < decoder->cursor.at)
		return "the packet's sizes make no sense";
	return ret->size > left ? truncated_file : NULL;
}

static struct stream_counts *find_counts(struct decoder *decoder, const struct packet_head *head)
{
	if (!head->identity_size)
		return &decoder->counts;
	struct string_key key = { decoder->cursor.data, head->identity_size,
				  head_value(head, ROLE_CPU, 0) };
	struct string_map_entry *entry = string_map_enter(&decoder->shared->streams, key);
	if (!entry->value)
		entry->value = xcalloc(1, sizeof(struct stream_counts));
	return entry->value;
}

/* Gives how many packets are missing before it. */
static uint64_t head_pass(struct decoder *decoder, const struct packet_head *head)
{
	struct stream_counts *counts = find_counts(decoder, head);
	uint64_t expected = decoder->has_sequence ? decoder->sequence + 1 : 0;
	uint64_t sequence = head_counter(head, ROLE_SEQUENCE, expected);
	uint64_t missing = decoder->has_sequence ? sequence - expected : 0;
	// Files of one stream may overlap, so the count is extended from this file's own.
	uint64_t discarded = head_counter(head, ROLE_DISCARDED, decoder->counts.discarded);
	if (!decoder->next_offset && sequence > counts->packets) {
		decoder->gap = GAP_EDGE;
		// LTTng's count has the losses of the part that is missing too.
		counts->discarded = head->identity_size && !counts->packets ? discarded :
									      counts->discarded;
	}
	decoder->pending_loss = discarded - MIN(discarded, counts->discarded);
	decoder->sequence = sequence;
	decoder->has_sequence = true;
	decoder->next_offset += (off_t)head->size;
	counts->packets = MAX(counts->packets, sequence + 1);
	counts->discarded = head->identity_size ? MAX(counts->discarded, discarded) : discarded;
	decoder->counts.discarded = discarded;
	return missing;
}

/* Copies the strings and arrays of a packet's context out of the window. */
static void keep_packet_contexts(struct decoder *decoder)
{
	const struct layout *layout = &decoder->stream->packet_context.layout;
	struct strings *texts = &decoder->packet_texts;
	strings_destroy(texts);
	for (size_t i = 0; i < layout->field_count; i++) {
		struct value *value = &decoder->scopes.values[CTF_PACKET_CONTEXT][i];
		if (layout->fields[i].type.shape == SHAPE_NUMBER)
			continue;
		size_t size = value->count * layout->fields[i].type.size;
		value->data = *array_push(texts->items, texts->count) =
			memcpy(xcalloc(size + 1, 1), value->data, size);
	}
}

static void packet_enter(struct decoder *decoder, const struct opened *file,
			 const struct packet_head *head)
{
	struct ctf_trailer trailer = { 0 };
	if (decoder->schema->is_wefts && 8 * head->size - head->content_bits == 8 * sizeof(trailer))
		fetch(decoder, file, &trailer, sizeof(trailer),
		      decoder->next_offset + (off_t)(head->content_bits / 8));
	decoder->loss_cause = trailer.loss_cause;
	decoder->content_left = head->content_bits;
	decoder->cursor.end = MIN(decoder->cursor.end, head->content_bits);
	decoder->packet_end = head_end_time(head);
	if (decoder->stream->joins_contexts)
		keep_packet_contexts(decoder);
	decoder->event = (struct event){
		.cpu = (int64_t)head_value(head, ROLE_CPU, -1),
		.pid_ns = trailer.pid_ns,
		.is_kernel = decoder->schema->is_kernel,
		.values = decoder->scopes.values[CTF_PAYLOAD],
		.context = &decoder->stream->context.layout,
		.context_values = decoder->scopes.values[CTF_STREAM_CONTEXT],
		.pauses = decoder->schema->pauses.count ? &decoder->schema->pauses : NULL,
		.schema = decoder->schema,
	};
	set_clock(decoder, head_counter(head, ROLE_BEGIN, decoder->clock));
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

void decoder_make_loss(struct decoder *decoder, uint64_t count, uint64_t cause, uint64_t until)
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

/* A stream that stores no packet size may be a single packet, with zeros after its content. */
static bool is_final_padding(const struct decoder *decoder, const struct opened *file)
{
	if (!decoder->next_offset || !decoder->stream ||
	    decoder->stream->packet_context.roles[ROLE_PACKET_SIZE] >= 0)
		return false;
	char bytes[4096];
	off_t from = decoder->next_offset;
	for (size_t count; (count = fetch(decoder, file, bytes, sizeof(bytes), from));
	     from += (off_t)count)
		if (bytes[0] || memcmp(bytes, bytes + 1, count - 1) != 0)
			return false;
	return true;
}

bool decoder_next_packet(struct decoder *decoder)
{
	struct text *fed = &decoder->fed;
	if (decoder->in_memory && (size_t)decoder->next_offset > fed->length / 2) {
		memmove(fed->data, fed->data + decoder->next_offset,
			fed->length -= decoder->next_offset);
		decoder->next_offset = 0;
	}
	scoped(opened_close) struct opened file = stream_open(decoder);
	if (file.fd < 0 && !decoder->in_memory)
		decoder->shared->on_damage(decoder->shared->argument,
					   error_os(errno, "cannot read '%s'", decoder->path));
	for (bool reported = false; decoder->next_offset < file.size; reported = true) {
		struct packet_head head;
		const char *fault = head_read(decoder, &file, &head);
		if (!fault) {
			packet_enter(decoder, &file, &head);
			uint64_t missing = head_pass(decoder, &head);
			// LTTng leaves such gaps when it overwrites.
			if ((int64_t)missing > 0 && !decoder->schema->is_wefts)
				decoder_make_loss(decoder, missing, LOSS_OVERWRITTEN, 0);
			else if (missing && decoder->schema->is_wefts)
				decoder_report(decoder, decoder->window_offset,
					       "packets are missing before this one");
			// Weft reports a loss ahead of the packet's events, and LTTng after them.
			if (decoder->schema->is_wefts && decoder->pending_loss) {
				decoder_make_loss(decoder, decoder->pending_loss,
						  decoder->loss_cause, decoder->packet_end);
				decoder->pending_loss = 0;
			}
			return true;
		}
		if (!reported && !is_final_padding(decoder, &file))
			decoder_report(decoder, decoder->next_offset, fault);
		decoder->has_sequence = false;
		decoder->next_offset = find_magic(decoder, &file);
	}
	packet_leave(decoder);
	if (!decoder->in_memory)
		text_destroy(&decoder->window);
	return false;
}

bool decoder_skip(struct decoder *decoder, int64_t wall_time)
{
	if (!decoder->schema->has_exact_packet_times) {
		// Its events must be read to know their times.
		if (!decoder->stream)
			decoder->event.wall_time = INT64_MIN;
		return false;
	}
	if (decoder->content_left && (decoder->packet_end == UINT64_MAX ||
				      clock_to_wall(decoder, decoder->packet_end) >= wall_time))
		return false;
	scoped(opened_close) struct opened file = stream_open(decoder);
	decoder->event.wall_time = INT64_MIN;
	for (struct packet_head head; !head_read(decoder, &file, &head);
	     head_pass(decoder, &head)) {
		uint64_t end = head_end_time(&head);
		if (end == UINT64_MAX || clock_to_wall(decoder, end) >= wall_time) {
			decoder->event.wall_time =
				clock_to_wall(decoder, head_value(&head, ROLE_BEGIN, 0));
			break;
		}
	}
	decoder->pending_loss = 0;
	decoder->gap = GAP_NONE;
	packet_leave(decoder);
	text_destroy(&decoder->window);
	return true;
}

void stream_find_extent(const struct schema *schema, const char *path, int64_t *begin, int64_t *end)
{
	scoped(decoder_destroy) struct decoder decoder;
	decoder_init(&decoder, schema, path, NULL);
	scoped(opened_close) struct opened file = stream_open(&decoder);
	while (decoder.next_offset < file.size) {
		struct packet_head head;
		if (head_read(&decoder, &file, &head)) {
			decoder.next_offset = find_magic(&decoder, &file);
			continue;
		}
		decoder.next_offset += (off_t)head.size;
		uint64_t first =
			head.context->bits[ROLE_BEGIN] == 64 ? head_value(&head, ROLE_BEGIN, 0) : 0;
		if (first)
			*begin = MIN(*begin, clock_to_wall(&decoder, first));
		if (head_end_time(&head) != UINT64_MAX)
			*end = MAX(*end, clock_to_wall(&decoder, head_end_time(&head)));
	}
}
