#include "ctf/read/decoder.h"

#include <stdlib.h>
#include <sys/param.h>

#include "ctf/read/decoder_packets.h"
#include "ctf/read/nested_fields.h"

static const char overrun[] = "an event runs past the end of its packet";

void decoder_init(struct decoder *decoder, const struct schema *schema, const char *path,
		  struct decoder_shared *shared)
{
	*decoder = (struct decoder){ .schema = schema, .path = xstrdup(path), .shared = shared };
	decoder->cursor.nested = &decoder->scopes;
	// One allocation holds the spare values, and then those of each scope with the payload
	// last.
	size_t part = schema->scope_values_max;
	decoder->spare_values =
		xcalloc(CTF_SCOPE_COUNT * part + schema->values_max + FIXED_STEPS_MIN,
			sizeof(struct value));
	for (size_t scope = 0; scope < CTF_SCOPE_COUNT; scope++)
		decoder->scopes.values[scope] = decoder->spare_values + (scope + 1) * part;
	decoder->scopes.layouts[CTF_PACKET_HEADER] = &schema->packet_header.layout;
}

void decoder_destroy(struct decoder *decoder)
{
	text_destroy(&decoder->fed);
	text_destroy(&decoder->window);
	strings_destroy(&decoder->scopes.texts);
	for (size_t scope = 0; scope < CTF_SCOPE_COUNT; scope++) {
		text_destroy(&decoder->scopes.inner[scope].known);
		text_destroy(&decoder->scopes.inner[scope].known_paths);
	}
	strings_destroy(&decoder->packet_texts);
	free(decoder->spare_values);
	free(decoder->path);
}

static inline void header_read_fields(const struct decoder *decoder,
				      const struct scope_layout *part, struct value *values,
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
	struct value *values = decoder->scopes.values[CTF_EVENT_HEADER];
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
	const struct value *contexts = decoder->event.context_values;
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

/* Gives what is wrong with the event, and then has not moved; or NULL. */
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
	    decoder->schema->is_wefts)
		return "an event's time lies outside its packet's";

	struct value *const *values = decoder->scopes.values;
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
			if (decoder_slide_window(decoder))
				continue;
			fault = truncated_file;
		}
		if (has_content_left(decoder))
			decoder_report(decoder,
				       decoder->window_offset + (off_t)(decoder->cursor.at / 8),
				       fault);
		decoder->cursor.at = decoder->cursor.end = decoder->content_left;
		// A packet's count is taken as it ends, and those events were lost just before.
		if (decoder->pending_loss) {
			decoder_make_loss(decoder, decoder->pending_loss, decoder->loss_cause,
					  decoder->packet_end);
			decoder->pending_loss = 0;
			return true;
		}
		if (!decoder_next_packet(decoder))
			return false;
		if (decoder->event.lost)
			return true;
	}
}
