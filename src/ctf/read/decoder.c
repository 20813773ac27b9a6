#include "ctf/read/decoder.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/units.h"
#include "ctf/common/format.h"
#include "event/loss.h"

/* A packet's head is its header and its context. */
enum { PACKET_HEAD_USUAL = 4096, PACKET_HEAD_MAX = 1 << 24 };
/* A window begins at a multiple of the largest alignment. Several fit the processor's cache. */
enum { WINDOW_ALIGN = 4096, WINDOW_SIZE = 65536 };

/* These two faults may only mean that the window is too small, so they are known by address. */
static const char truncated_file[] = "the file ends inside a packet";
static const char overrun[] = "an event runs past the end of its packet";

void decoder_init(struct decoder *decoder, const struct schema *schema,
		  struct packet_source *source, struct decoder_shared *shared)
{
	*decoder = (struct decoder){ .schema = schema, .source = source, .shared = shared };
	decoder->cursor.nested = &decoder->scopes;
	// One allocation holds the spare values and then each scope's, with the payload's last.
	size_t part = schema->scope_values_max;
	decoder->spare_values =
		xcalloc(CTF_SCOPE_COUNT * part + schema->values_max + FIXED_STEPS_MIN,
			sizeof(struct field_value));
	for (size_t scope = 0; scope < CTF_SCOPE_COUNT; scope++)
		decoder->scopes.values[scope] = decoder->spare_values + (scope + 1) * part;
	decoder->scopes.layouts[CTF_PACKET_HEADER] = &schema->packet_header.layout;
}

void decoder_destroy(struct decoder *decoder)
{
	text_destroy(&decoder->window);
	strings_destroy(&decoder->scopes.texts);
	for (size_t scope = 0; scope < CTF_SCOPE_COUNT; scope++) {
		text_destroy(&decoder->scopes.inner[scope].known);
		text_destroy(&decoder->scopes.inner[scope].known_paths);
	}
	strings_destroy(&decoder->packet_texts);
	free(decoder->spare_values);
	decoder->source->ops->destroy(decoder->source);
}

static inline uint64_t role_value(const struct scope_layout *scope_layout,
				  const struct field_value *values, enum field_role role,
				  uint64_t otherwise)
{
	return scope_layout->roles[role] < 0 ? otherwise : values[scope_layout->roles[role]].number;
}

static inline uint64_t clock_to_ns(const struct decoder *decoder, uint64_t cycles)
{
	uint64_t frequency = decoder->frequency;
	return frequency == NS_PER_S ? cycles : (unsigned __int128)cycles * NS_PER_S / frequency;
}

static inline void set_clock(struct decoder *decoder, uint64_t cycles)
{
	uint64_t time = clock_to_ns(decoder, cycles);
	decoder->event.wall_time = (int64_t)(time + decoder->epoch_offset);
	decoder->event.time = time;
	decoder->clock = cycles;
}

/* Returns why a layout could not be read: a fault in its values, or else `otherwise`. */
static inline const char *take_fault(struct decoder *decoder, const char *otherwise)
{
	const char *fault = take_ptr(&decoder->scopes.fault);
	return fault ? fault : otherwise;
}

static void report_damage(struct decoder *decoder, off_t offset, const char *what)
{
	decoder->gap = GAP_DAMAGE;
	decoder->shared->on_damage(decoder->shared->argument,
				   error_new("'%s' is damaged at offset %jd: %s",
					     decoder->source->name, (intmax_t)offset, what));
}

static inline int64_t clock_to_wall(const struct decoder *decoder, uint64_t cycles)
{
	return (int64_t)(clock_to_ns(decoder, cycles) + decoder->epoch_offset);
}

static void close_source(struct packet_source **source)
{
	(*source)->ops->close(*source);
}

/* Copies bytes from the open source, and returns how many there were. */
static size_t fetch(const struct decoder *decoder, void *into, size_t size, off_t offset)
{
	struct packet_source *source = decoder->source;
	size = MIN(size, (size_t)MAX(source->size - offset, 0));
	return size ? source->ops->read(source, into, size, offset) : 0;
}

static void window_fill(struct decoder *decoder, size_t size)
{
	decoder->window.length = 0;
	decoder->cursor.data = text_reserve(&decoder->window, size + LAYOUT_OVERREAD);
	decoder->window.length = fetch(decoder, decoder->cursor.data, size, decoder->window_offset);
	memset(decoder->cursor.data + decoder->window.length, 0, LAYOUT_OVERREAD);
	decoder->cursor.end = MIN(8 * decoder->window.length, decoder->content_left);
}

/* Moves the window up to the cursor, to show more of the packet. Returns false if there is none. */
__attribute__((noinline)) static bool window_slide(struct decoder *decoder)
{
	scoped(close_source) struct packet_source *source = decoder->source;
	source->ops->open(source, decoder->window_offset);
	size_t passed = decoder->cursor.at / 8 & -WINDOW_ALIGN;
	size_t kept = decoder->window.length - passed;
	decoder->window_offset += (off_t)passed;
	decoder->content_left -= 8 * passed;
	decoder->cursor.at -= 8 * passed;
	window_fill(decoder, MIN(MAX(2 * kept, WINDOW_SIZE), (decoder->content_left + 7) / 8));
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
	const struct field_value *values;
};

static uint64_t head_value(const struct packet_head *head, enum field_role role, uint64_t otherwise)
{
	return role_value(head->context, head->values, role, otherwise);
}

/* Returns a counter of the packet context, which may have wrapped since it was `previous`. */
static uint64_t head_counter(const struct packet_head *head, enum field_role role,
			     uint64_t previous)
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
	struct field_value *values = decoder->scopes.values[CTF_PACKET_HEADER];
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
		return "the packet belongs to a stream that the metadata does not declare";
	use_stream_schema(decoder, stream);

	values = decoder->scopes.values[CTF_PACKET_CONTEXT];
	*ret = (struct packet_head){ .context = &stream->packet_context, .values = values };
	bool names_stream = header->roles[ROLE_INSTANCE_ID] >= 0 ||
			    ret->context->roles[ROLE_CPU] >= 0;
	if (!schema->is_from_weft && cursor->at > UUID_BITS && names_stream)
		ret->identity_size = cursor->at / 8;
	return layout_read(&ret->context->layout, cursor, values) ?
		       NULL :
		       take_fault(decoder, truncated_file);
}

/* Puts the cursor after the next packet's head. Returns what is wrong with the head, or NULL. */
static const char *head_read(struct decoder *decoder, struct packet_head *ret)
{
	decoder->window_offset = decoder->next_offset;
	decoder->content_left = UINT64_MAX;
	const char *fault = truncated_file;
	for (size_t size = PACKET_HEAD_USUAL; fault == truncated_file && size <= PACKET_HEAD_MAX;
	     size *= 8) {
		window_fill(decoder, size);
		fault = head_parse(decoder, ret);
		if (decoder->window.length < size)
			break;
	}
	if (fault)
		return fault;
	// Either size stands in for the other. Without both, the packet is the rest of the file.
	uint64_t left = decoder->source->size - decoder->next_offset;
	uint64_t bits = head_value(ret, ROLE_PACKET_SIZE,
				   bits_align(head_value(ret, ROLE_CONTENT_SIZE, 8 * left), 8));
	ret->content_bits = head_value(ret, ROLE_CONTENT_SIZE, bits);
	ret->size = bits / 8;
	if (!bits || bits % 8 || ret->content_bits > bits || ret->content_bits < decoder->cursor.at)
		return "the packet's sizes make no sense";
	return ret->size > left ? truncated_file : NULL;
}

/* LTTng counts on across the files of a stream, so their decoders share the counts. */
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

/* Counts a packet and its losses. Returns how many packets are missing before it. */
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
		// LTTng's count includes the losses of the packets that are missing.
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
		struct field_value *value = &decoder->scopes.values[CTF_PACKET_CONTEXT][i];
		if (layout->fields[i].type.shape == SHAPE_NUMBER)
			continue;
		size_t size = value->count * layout->fields[i].type.size;
		value->data = *array_push(texts->items, texts->count) =
			memcpy(xcalloc(size + 1, 1), value->data, size);
	}
}

static void packet_enter(struct decoder *decoder, const struct packet_head *head)
{
	struct ctf_trailer trailer = { 0 };
	if (decoder->schema->is_from_weft &&
	    8 * head->size - head->content_bits >= 8 * sizeof(trailer))
		fetch(decoder, &trailer, sizeof(trailer),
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

/* Returns the offset of the first magic number after a damaged packet's, or the stream's size. */
static off_t find_magic(const struct decoder *decoder)
{
	const struct layout *header = &decoder->schema->packet_header.layout;
	const uint32_t magic = header->is_big_endian ? __builtin_bswap32(CTF_PACKET_MAGIC) :
						       CTF_PACKET_MAGIC;
	char bytes[16384];
	off_t from = decoder->next_offset + 1;
	for (size_t count; (count = fetch(decoder, bytes, sizeof(bytes), from)) >= 4;
	     from += (off_t)count - 3) {
		const char *found = memmem(bytes, count, &magic, sizeof(magic));
		if (found)
			return from + (found - bytes);
	}
	return decoder->source->size;
}

/* Makes the event a loss that lasts from the current time to `until`, in the clock's cycles. */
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

/* A stream that stores no packet size may be a single packet, with zeros after its content. */
static bool is_final_padding(const struct decoder *decoder)
{
	if (!decoder->next_offset || !decoder->stream ||
	    decoder->stream->packet_context.roles[ROLE_PACKET_SIZE] >= 0)
		return false;
	char bytes[4096];
	off_t from = decoder->next_offset;
	for (size_t count; (count = fetch(decoder, bytes, sizeof(bytes), from));
	     from += (off_t)count)
		if (bytes[0] || memcmp(bytes, bytes + 1, count - 1) != 0)
			return false;
	return true;
}

/* Enters the next sound packet, which may make the event a loss. Returns false at the end. */
__attribute__((noinline)) static bool next_packet(struct decoder *decoder)
{
	scoped(close_source) struct packet_source *source = decoder->source;
	int code = source->ops->open(source, decoder->next_offset);
	if (code)
		decoder->shared->on_damage(decoder->shared->argument,
					   error_os(code, "cannot read '%s'", source->name));
	for (bool reported = false; decoder->next_offset < source->size; reported = true) {
		struct packet_head head;
		const char *fault = head_read(decoder, &head);
		if (!fault) {
			packet_enter(decoder, &head);
			uint64_t missing = head_pass(decoder, &head);
			// LTTng leaves such gaps when it overwrites.
			if ((int64_t)missing > 0 && !decoder->schema->is_from_weft)
				make_loss(decoder, missing, LOSS_OVERWRITTEN, 0);
			else if (missing && decoder->schema->is_from_weft)
				report_damage(decoder, decoder->window_offset,
					      "packets are missing before this one");
			// Weft reports a loss ahead of the packet's events, and LTTng after them.
			if (decoder->schema->is_from_weft && decoder->pending_loss) {
				make_loss(decoder, decoder->pending_loss, decoder->loss_cause,
					  decoder->packet_end);
				decoder->pending_loss = 0;
			}
			return true;
		}
		if (!reported && !is_final_padding(decoder))
			report_damage(decoder, decoder->next_offset, fault);
		decoder->has_sequence = false;
		decoder->next_offset = find_magic(decoder);
	}
	packet_leave(decoder);
	if (!source->ops->is_growing)
		text_destroy(&decoder->window);
	return false;
}

bool decoder_skip(struct decoder *decoder, int64_t wall_time)
{
	if (!decoder->schema->has_exact_packet_times) {
		// This trace's events must be read to know their times.
		if (!decoder->stream)
			decoder->event.wall_time = INT64_MIN;
		return false;
	}
	if (decoder->content_left && (decoder->packet_end == UINT64_MAX ||
				      clock_to_wall(decoder, decoder->packet_end) >= wall_time))
		return false;
	scoped(close_source) struct packet_source *source = decoder->source;
	source->ops->open(source, decoder->next_offset);
	decoder->event.wall_time = INT64_MIN;
	for (struct packet_head head; !head_read(decoder, &head); head_pass(decoder, &head)) {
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
	decoder_init(&decoder, schema, file_source_create(path, 0), NULL);
	scoped(close_source) struct packet_source *source = decoder.source;
	source->ops->open(source, 0);
	while (decoder.next_offset < source->size) {
		struct packet_head head;
		if (head_read(&decoder, &head)) {
			decoder.next_offset = find_magic(&decoder);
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

static inline void header_read_fields(const struct decoder *decoder,
				      const struct scope_layout *part, struct field_value *values,
				      struct event_header *header)
{
	header->end = layout_read_at(&part->layout, &decoder->cursor, header->end, values);
	header->id = role_value(part, values, ROLE_ID, header->id);
	if (part->bits[ROLE_TIME])
		header->clock = counter_extend(header->clock, values[part->roles[ROLE_TIME]].number,
					       part->bits[ROLE_TIME]);
}

__attribute__((noinline)) static struct event_header header_walk(const struct decoder *decoder)
{
	const struct stream_schema *stream = decoder->stream;
	const struct bit_cursor *cursor = &decoder->cursor;
	struct event_header header = { stream->default_id, decoder->clock, cursor->at };
	nested_read_header(&stream->header.layout, stream->walked_header, cursor, &header);
	// The lengths and tags of later scopes may name the header's fields.
	layout_read_at(&stream->header.layout, cursor, cursor->at,
		       decoder->scopes.values[CTF_EVENT_HEADER]);
	return header;
}

static struct event_header header_read(const struct decoder *decoder)
{
	const struct stream_schema *stream = decoder->stream;
	if (stream->walked_header)
		return header_walk(decoder);
	struct field_value *values = decoder->scopes.values[CTF_EVENT_HEADER];
	struct event_header header = { stream->default_id, decoder->clock, decoder->cursor.at };
	header_read_fields(decoder, &stream->header, values, &header);
	for (size_t i = 0; i < stream->option_count; i++) {
		const struct header_option *option = &stream->options[i];
		uint64_t tag = values[stream->tag].number;
		if (tag >= option->low && tag <= option->high) {
			header_read_fields(decoder, &option->part, decoder->spare_values, &header);
			break;
		}
	}
	return header;
}

static inline void take_ids(struct decoder *decoder, const struct scope_layout *part)
{
	const struct field_value *contexts = decoder->event.context_values;
	decoder->event.pid = (int64_t)role_value(part, contexts, ROLE_VPID, decoder->schema->pid);
	decoder->event.tid = (int64_t)role_value(part, contexts, ROLE_VTID, -1);
}

static void join_contexts(struct decoder *decoder, const struct event_schema *class)
{
	for (size_t i = 0; i < class->joined.layout.field_count; i++)
		decoder->spare_values[i] =
			decoder->scopes.values[class->origins[i].scope][class->origins[i].index];
	decoder->event.context = &class->joined.layout;
	decoder->event.context_values = decoder->spare_values;
	take_ids(decoder, &class->joined);
}

void decoder_read_contexts(struct decoder *decoder, const char *data)
{
	const struct layout *layout = &decoder->stream->context.layout;
	for (size_t i = 0; i < layout->fixed_count; i++)
		decoder->scopes.values[CTF_STREAM_CONTEXT][i].number =
			fixed_read(&layout->fixed[i], data);
	take_ids(decoder, &decoder->stream->context);
}

/* Reads the event at the cursor. Returns NULL; or a fault, without moving the cursor. */
static const char *event_read(struct decoder *decoder)
{
	const struct stream_schema *stream = decoder->stream;
	const struct bit_cursor *cursor = &decoder->cursor;
	struct event_header header = header_read(decoder);
	if (header.end > cursor->end)
		return take_fault(decoder, overrun);
	const struct event_schema *class = map_get(&stream->events, header.id);
	if (!class)
		return "an event is of an unknown type";
	// Other tracers are known to write such events into sound traces.
	if ((header.clock < decoder->clock || header.clock > decoder->packet_end) &&
	    decoder->schema->is_from_weft)
		return "an event's time lies outside its packet's";

	struct field_value *const *values = decoder->scopes.values;
	decoder->scopes.layouts[CTF_EVENT_CONTEXT] = &class->context;
	uint64_t at = layout_read_at(&stream->context.layout, cursor, header.end,
				     values[CTF_STREAM_CONTEXT]);
	at = layout_read_at(&class->context, cursor, at, values[CTF_EVENT_CONTEXT]);
	at = layout_read_at(&class->payload, cursor, at, values[CTF_PAYLOAD]);
	if (at > cursor->end)
		return take_fault(decoder, overrun);
	if (at == cursor->at)
		return "an event has no size";

	struct event *event = &decoder->event;
	decoder->cursor.at = at;
	event->type = &class->type;
	event->type_index = class->index;
	if (stream->joins_contexts)
		join_contexts(decoder, class);
	else
		take_ids(decoder, &stream->context);
	event->lost = 0;
	set_clock(decoder, header.clock);
	for (size_t i = 0; i < class->clock_field_count; i++) {
		const struct clock_field *field = &class->clock_fields[i];
		decoder->clock = counter_extend(
			decoder->clock, values[field->scope][field->index].number, field->bits);
	}
	return NULL;
}

/* A tracer may count the padding after its last event as content. */
static bool has_content_left(const struct decoder *decoder)
{
	return decoder->cursor.at < decoder->content_left &&
	       bits_align(decoder->cursor.at, MAX(decoder->stream->header.layout.align, 8)) <
		       decoder->content_left;
}

bool decoder_next(struct decoder *decoder)
{
	if (decoder->scopes.texts.count)
		strings_destroy(&decoder->scopes.texts);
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
			fault = truncated_file;
		}
		if (has_content_left(decoder))
			report_damage(decoder,
				      decoder->window_offset + (off_t)(decoder->cursor.at / 8),
				      fault);
		decoder->cursor.at = decoder->cursor.end = decoder->content_left;
		// LTTng counts losses as a packet ends, so they follow the packet's events.
		if (decoder->pending_loss) {
			make_loss(decoder, decoder->pending_loss, decoder->loss_cause,
				  decoder->packet_end);
			decoder->pending_loss = 0;
			return true;
		}
		if (!next_packet(decoder))
			return false;
		if (decoder->event.lost)
			return true;
	}
}
