#include "ctf/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/cursor.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/units.h"
#include "ctf/format.h"

#define IS_CTF_2 "it is CTF 2, and weft reads CTF 1.8"
#define METADATA_MAX (64 * MIB)

enum { EXPANSION_MAX = 1 << 21, OPTIONS_MAX = 64, PACKED_ID_GAP_MAX = 1024 };

static const char *const role_names[ROLE_COUNT] = {
	[ROLE_MAGIC] = "magic",
	[ROLE_STREAM_ID] = "stream_id",
	[ROLE_BEGIN] = "timestamp_begin",
	[ROLE_END] = "timestamp_end",
	[ROLE_CONTENT_SIZE] = "content_size",
	[ROLE_PACKET_SIZE] = "packet_size",
	[ROLE_SEQUENCE] = "packet_seq_num",
	[ROLE_DISCARDED] = "events_discarded",
	[ROLE_CPU] = "cpu_id",
	[ROLE_ID] = "id",
	[ROLE_TIME] = "timestamp",
	[ROLE_VPID] = "vpid",
	[ROLE_VTID] = "vtid",
};

struct loader {
	struct schema *schema;
	enum tsdl_order order;
	size_t budget;
	bool has_trace;
};

static struct error *load_layout(struct loader *loader, struct layout *layout,
				 const struct tsdl_type *type, size_t count)
{
	struct error *err = layout_init(layout, type, count, loader->order, &loader->budget);
	loader->schema->values_max = MAX(loader->schema->values_max, layout->step_count);
	loader->schema->has_nested |= layout->has_nested;
	return err;
}

static struct error *load_part(struct loader *loader, struct part *part,
			       const struct tsdl_type *type, size_t count)
{
	struct error *err = load_layout(loader, &part->layout, type, count);
	for (int role = 0; role < ROLE_COUNT; role++)
		part->roles[role] = layout_find(&part->layout, role_names[role]);
	part->time_bits = layout_bits(&part->layout, part->roles[ROLE_TIME]);
	return err;
}

/* A header may end with a variant, by which it is short for most events and long for the rest. */
static struct error *load_header(struct loader *loader, struct stream_class *stream,
				 const struct tsdl_type *type)
{
	size_t count = type ? type->members.count : 0;
	const struct tsdl_type *variant = count ? type->members.items[count - 1].type : NULL;
	if (!variant || variant->kind != TSDL_VARIANT)
		return load_part(loader, &stream->header, type, count);

	struct error *err = load_part(loader, &stream->header, type, count - 1);
	if (err)
		return err;
	stream->tag = variant->path ? layout_find(&stream->header.layout, variant->path) : -1;
	const struct field *tag = stream->tag < 0 ? NULL :
						    &stream->header.layout.fields[stream->tag];
	if (!tag || tag->label_count > OPTIONS_MAX)
		return error_new("the event header's variant has no usable tag");
	for (size_t i = 0; i < tag->label_count && !err; i++) {
		struct header_option *option = array_push(stream->options, stream->option_count);
		option->low = tag->labels[i].low;
		option->high = tag->labels[i].high;
		err = load_part(loader, &option->part,
				tsdl_type(&variant->members, tag->labels[i].name), SIZE_MAX);
	}
	return err;
}

static bool is_plain_id(const struct part *context, enum role role, int index)
{
	const struct fixed_step *step = &context->layout.fixed[index];
	return context->roles[role] == index && step->sign == UINT32_C(1) << 31;
}

static void find_packed_form(struct stream_class *stream)
{
	const struct layout *id = &stream->header.layout, *context = &stream->context.layout;
	if (!stream->option_count || id->step_count != 1 || id->align != 8 ||
	    stream->header.roles[ROLE_ID] != 0 || id->steps->type.is_signed ||
	    id->steps->big_endian || context->align > 8 ||
	    context->fixed_count != context->step_count)
		return;
	const struct header_option *option = stream->options;
	const struct layout *time = &option->part.layout;
	if (option->low || time->step_count != 1 || !option->part.time_bits || time->align > 8 ||
	    time->steps->big_endian)
		return;
	unsigned time_at = bits_align(id->steps->bits, time->align),
		 bits = time_at + option->part.time_bits;
	if (bits <= 64 && bits % 8 == 0)
		stream->packed =
			(struct packed_form){ UINT64_MAX >> (64 - id->steps->bits),
					      option->high + 1,
					      UINT64_MAX >> (64 - option->part.time_bits),
					      time_at,
					      bits,
					      bits + context->fixed_bits,
					      .has_only_ids =
						      context->step_count == 2 &&
						      is_plain_id(&stream->context, ROLE_VPID, 0) &&
						      is_plain_id(&stream->context, ROLE_VTID, 1) };
}

static void offer_packed(struct stream_class *stream, uint64_t id, const struct event_class *event)
{
	struct packed_form *packed = &stream->packed;
	if (id >= packed->id_end || id > stream->events.count + PACKED_ID_GAP_MAX ||
	    event->context.step_count || event->context.align > 8 || event->payload.align > 8 ||
	    !event->payload.fixed || event->payload.has_nested)
		return;
	while (packed->event_count <= id)
		*array_push(packed->events, packed->event_count) = NULL;
	packed->events[id] = event;
}

static struct error *load_stream(struct loader *loader, const struct tsdl_entries *entries)
{
	uint64_t id = tsdl_number(entries, "id", 0);
	if (map_get(&loader->schema->streams, id))
		return error_new("two streams have the id %" PRIu64, id);
	struct stream_class *stream = xcalloc(1, sizeof(*stream));
	map_put(&loader->schema->streams, id, stream);
	struct error *err = load_header(loader, stream, tsdl_type(entries, "event.header"));
	if (!err)
		err = load_part(loader, &stream->packet_context,
				tsdl_type(entries, "packet.context"), SIZE_MAX);
	if (!err)
		err = load_part(loader, &stream->context, tsdl_type(entries, "event.context"),
				SIZE_MAX);
	if (err)
		return err;
	// LTTng's kernel traces often have only the machine's own ids.
	if (!loader->schema->is_wefts && stream->context.roles[ROLE_VTID] < 0) {
		stream->context.roles[ROLE_VTID] = layout_find(&stream->context.layout, "tid");
		if (stream->context.roles[ROLE_VPID] < 0)
			stream->context.roles[ROLE_VPID] =
				layout_find(&stream->context.layout, "pid");
	}
	if (loader->schema->frequency == NS_PER_S)
		find_packed_form(stream);
	return NULL;
}

/* A span's halves are known by their names and their first field. */
static enum half find_half(const struct event_type *type)
{
	size_t length = strlen(type->name);
	for (enum half half = HALF_ENTRY; half <= HALF_EXIT; half++) {
		size_t suffix = strlen(half_suffix(half));
		if (length > suffix &&
		    strcmp(type->name + length - suffix, half_suffix(half)) == 0 &&
		    type->field_count >= (half == HALF_EXIT ? 3 : 1) &&
		    type->fields[0].type.shape == SHAPE_NUMBER &&
		    (half == HALF_ENTRY || (type->fields[1].type.shape == SHAPE_NUMBER &&
					    type->fields[2].type.shape == SHAPE_NUMBER)) &&
		    strcmp(type->fields[0].name, "span_id") == 0)
			return half;
	}
	return HALF_WHOLE;
}

static void read_spellings(struct event_type *type, const char *words)
{
	scoped_free char *copy = xstrdup(words);
	scoped_text struct text spellings = { 0 };
	for (char *rest = copy; rest;) {
		char *word = strsep(&rest, " ");
		unsigned long number =
			strchr(word, '=') ? strtoul(strchr(word, '=') + 1, NULL, 10) : ULONG_MAX;
		if (text_has_prefix(word, "half=") && number <= HALF_EXIT &&
		    strlen(type->name) > strlen(half_suffix(number)))
			type->half = number;
		else if (text_has_prefix(word, "arg") && number < type->field_count)
			type->fields[number].argument = strtoul(word + strlen("arg"), NULL, 10);
		else
			text_printf(&spellings, "%s\n", unescape_word(word));
	}
	// A probe can be selected by its event's name too.
	scoped_free char *name = event_type_half_name(type, HALF_WHOLE);
	if (!text_has_prefix(text_string(&spellings), "syscall:") &&
	    !text_has_prefix(spellings.data, "kernel:"))
		text_printf(&spellings, "kernel:%s\n", name);
	type->spellings = text_take(&spellings);
}

/* LTTng's own traces have only the name to go by. */
static void guess_spellings(struct event_type *type)
{
	const char *call =
		type->name + (text_has_prefix(type->name, "compat_") ? strlen("compat_") : 0);
	type->half = text_has_prefix(call, "syscall_entry_") ? HALF_ENTRY :
		     text_has_prefix(call, "syscall_exit_")  ? HALF_EXIT :
							       HALF_WHOLE;
	type->spellings =
		type->half ? xasprintf("syscall:%s\n", strchr(call + strlen("syscall_"), '_') + 1) :
			     xasprintf("kernel:%s\n", type->name);
}

static struct error *load_event(struct loader *loader, const struct tsdl_entries *entries)
{
	if (strcmp(tsdl_text(entries, "name"), CTF_FILLER_EVENT) == 0 &&
	    tsdl_number(entries, "id", 0) == 0)
		return NULL;
	struct schema *schema = loader->schema;
	struct event_class *event = xcalloc(1, sizeof(*event));
	*array_push(schema->events, schema->event_count) = event;
	event->type.name = xstrdup(tsdl_text(entries, "name"));
	event->type.level = (int)MIN(tsdl_number(entries, "loglevel", LEVEL_DEFAULT), LEVEL_LAST);

	struct stream_class *stream =
		map_get(&schema->streams, tsdl_number(entries, "stream_id", 0));
	struct error *err = NULL;
	if (!stream)
		err = error_new("its stream is not defined");
	else if (map_put(&stream->events, tsdl_number(entries, "id", 0), event))
		err = error_new("another event has its id");
	if (!err)
		err = load_layout(loader, &event->context, tsdl_type(entries, "context"), SIZE_MAX);
	if (!err)
		err = load_layout(loader, &event->payload, tsdl_type(entries, "fields"), SIZE_MAX);
	if (err)
		return error_context(err, "event '%.80s'", event->type.name);
	offer_packed(stream, tsdl_number(entries, "id", 0), event);
	event->type.fields = event->payload.fields;
	event->type.field_count = event->payload.field_count;
	const char *uri = tsdl_text(entries, "model.emf.uri");
	event->type.has_unwritten = strcmp(uri, UNWRITTEN_URI) == 0;
	if (schema->is_kernel && text_has_prefix(uri, SPELLINGS_SCHEME))
		read_spellings(&event->type, uri + strlen(SPELLINGS_SCHEME));
	else if (schema->is_kernel)
		guess_spellings(&event->type);
	else
		event->type.half = find_half(&event->type);
	return NULL;
}

static struct error *load_trace(struct loader *loader, const struct tsdl_entries *entries)
{
	if (loader->has_trace)
		return error_new("it has two trace blocks");
	loader->has_trace = true;
	loader->order = tsdl_byte_order(entries);
	return load_part(loader, &loader->schema->packet_header,
			 tsdl_type(entries, "packet.header"), SIZE_MAX);
}

static struct error *load_clock(struct loader *loader, const struct tsdl_entries *entries)
{
	struct schema *schema = loader->schema;
	schema->frequency = tsdl_number(entries, "freq", NS_PER_S);
	if (!schema->frequency)
		return error_new("its clock has no frequency");
	__int128 cycles = (int64_t)tsdl_number(entries, "offset", 0);
	schema->epoch_offset = (int64_t)(tsdl_number(entries, "offset_s", 0) * NS_PER_S +
					 (uint64_t)(cycles * NS_PER_S / schema->frequency));
	free(schema->clock_uuid);
	schema->clock_uuid = xstrdup(tsdl_text(entries, "uuid"));
	return NULL;
}

static struct error *load_environment(struct loader *loader, const struct tsdl_entries *entries)
{
	uint64_t version = tsdl_number(entries, "weft_format", 0);
	loader->schema->is_wefts = version;
	loader->schema->pid = (int64_t)tsdl_number(entries, "vpid", -1);
	loader->schema->is_kernel = strcmp(tsdl_text(entries, "domain"), "kernel") == 0;
	if (version > TRACE_FORMAT_VERSION)
		return error_new("it has format %" PRIu64 ", and this weft reads up to %d; upgrade "
				 "weft",
				 version, TRACE_FORMAT_VERSION);
	return NULL;
}

/* In the order in which they depend on each other. */
static const struct {
	const char *kind;
	struct error *(*load)(struct loader *loader, const struct tsdl_entries *entries);
} block_kinds[] = {
	{ "env", load_environment }, { "trace", load_trace }, { "clock", load_clock },
	{ "stream", load_stream },   { "event", load_event },
};

static struct error *load_document(struct schema *schema, const struct tsdl_document *document)
{
	struct loader loader = { .schema = schema, .budget = EXPANSION_MAX };
	for (size_t kind = 0; kind < COUNT_OF(block_kinds); kind++) {
		for (size_t i = 0; i < document->block_count; i++) {
			const struct tsdl_block *block = &document->blocks[i];
			if (strcmp(block->kind, block_kinds[kind].kind) != 0)
				continue;
			struct error *err = block_kinds[kind].load(&loader, &block->entries);
			if (err)
				return err;
		}
	}
	if (!loader.has_trace || !schema->streams.count)
		return error_new("it describes no trace with a stream");
	return NULL;
}

static bool is_packet_magic(uint32_t word)
{
	return word == CTF_METADATA_MAGIC || __builtin_bswap32(word) == CTF_METADATA_MAGIC;
}

/* LTTng cuts its metadata into packets, in the traced machine's byte order. */
static struct error *unpack(struct text *source)
{
	enum { HEADER_SIZE = 37 };
	struct cursor cursor = cursor_over(source->data, source->length);
	source->length = 0;
	while (cursor_left(&cursor)) {
		uint32_t magic = cursor_u32(&cursor);
		bool sound = is_packet_magic(magic), swaps = magic != CTF_METADATA_MAGIC;
		cursor_take(&cursor, 20);
		uint32_t content = cursor_u32(&cursor), size = cursor_u32(&cursor);
		content = (swaps ? __builtin_bswap32(content) : content) / 8;
		size = (swaps ? __builtin_bswap32(size) : size) / 8;
		const char *versions = cursor_take(&cursor, 5);
		if (sound && !cursor.failed && versions[3] == 2)
			return error_new(IS_CTF_2);
		sound = sound && content >= HEADER_SIZE && content <= size;
		const char *text = sound ? cursor_take(&cursor, size - HEADER_SIZE) : NULL;
		if (!text || cursor.failed)
			return error_new("one of its packets is damaged");
		memmove(source->data + source->length, text, content - HEADER_SIZE);
		source->length += content - HEADER_SIZE;
	}
	return NULL;
}

struct error *schema_parse(struct schema *schema, struct text *source)
{
	*schema = (struct schema){ .pid = -1, .frequency = NS_PER_S, .clock_uuid = xstrdup("") };
	struct cursor start = cursor_over(source->data, source->length);
	struct error *err = is_packet_magic(cursor_u32(&start)) ? unpack(source) : NULL;
	if (err)
		return err;
	if (*text_string(source) == '\x1e')
		return error_new(IS_CTF_2);
	if (strlen(source->data) < source->length)
		return error_new("it is not text");
	if (!(err = tsdl_parse(source->data, &schema->document)))
		err = load_document(schema, &schema->document);
	if (!schema->has_nested) {
		tsdl_destroy(&schema->document);
		schema->document = (struct tsdl_document){ 0 };
	}
	return err;
}

struct error *schema_load(struct schema *schema, const char *folder)
{
	*schema = (struct schema){ 0 };
	scoped_free char *path = xasprintf("%s/" CTF_METADATA_FILE, folder);
	scoped_text struct text source = { 0 };
	int code = file_read(AT_FDCWD, path, METADATA_MAX, &source);
	if (code)
		return error_os(code, "cannot read '%s'", path);
	struct error *err = schema_parse(schema, &source);
	return err ? error_context(err, "'%s' is damaged, or not for this weft", path) : NULL;
}

void schema_extend(struct schema *schema, struct schema *later)
{
	// Weft's own have one class of stream, and number their events in order.
	struct stream_class *stream = map_get(&schema->streams, 0);
	size_t known = schema->event_count;
	for (size_t id = known; stream && id < later->event_count; id++) {
		map_put(&stream->events, id,
			*array_push(schema->events, schema->event_count) = later->events[id]);
		offer_packed(stream, id, later->events[id]);
	}
	later->event_count -= schema->event_count - known;
}

static void stream_class_destroy(void *pointer)
{
	struct stream_class *stream = pointer;
	layout_destroy(&stream->packet_context.layout);
	layout_destroy(&stream->header.layout);
	layout_destroy(&stream->context.layout);
	for (size_t i = 0; i < stream->option_count; i++)
		layout_destroy(&stream->options[i].part.layout);
	free(stream->options);
	free(stream->packed.events);
	map_destroy(&stream->events, NULL);
	free(stream);
}

void schema_destroy(struct schema *schema)
{
	pauses_destroy(&schema->pauses);
	layout_destroy(&schema->packet_header.layout);
	map_destroy(&schema->streams, stream_class_destroy);
	for (size_t i = 0; i < schema->event_count; i++) {
		layout_destroy(&schema->events[i]->context);
		layout_destroy(&schema->events[i]->payload);
		free(schema->events[i]->type.name);
		free(schema->events[i]->type.spellings);
		free(schema->events[i]);
	}
	free(schema->events);
	free(schema->clock_uuid);
	tsdl_destroy(&schema->document);
}
