#include "ctf/read/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/units.h"
#include "ctf/common/format.h"
#include "ctf/read/bit_cursor.h"
#include "ctf/read/conventions.h"
#include "ctf/read/metadata_text.h"

#define METADATA_MAX (64 * MIB)

enum { EXPANSION_MAX = 1 << 21, OPTIONS_MAX = 64, PACKED_ID_GAP_MAX = 1024 };

static const char *const role_names[ROLE_COUNT] = {
	[ROLE_MAGIC] = "magic",
	[ROLE_STREAM_ID] = "stream_id",
	[ROLE_INSTANCE_ID] = "stream_instance_id",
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
	const struct tsdl_entries **clocks;
	size_t clock_count;
};

static struct error *load_layout(struct loader *loader, struct layout *layout, enum ctf_scope scope,
				 const struct tsdl_type *type, size_t count)
{
	struct schema *schema = loader->schema;
	layout->scope = scope;
	struct error *err = layout_init(layout, type, count, loader->order, &loader->budget);
	size_t *most = scope == CTF_PAYLOAD ? &schema->values_max : &schema->scope_values_max;
	*most = MAX(*most, layout->step_count);
	schema->has_nested |= layout->has_nested;
	return err;
}

static void find_roles(struct scope_layout *part)
{
	const struct layout *layout = &part->layout;
	for (int role = 0; role < ROLE_COUNT; role++)
		part->roles[role] = layout_find(layout, role_names[role]);
	// An event's time may have any name if it is mapped to a clock.
	for (size_t i = 0; layout->scope == CTF_EVENT_HEADER && i < layout->step_count; i++)
		if (layout->steps[i].clock && !layout->steps[i].nested)
			part->roles[ROLE_TIME] = (int)layout->steps[i].index;
	for (int role = 0; role < ROLE_COUNT; role++)
		part->bits[role] = layout_bits(layout, part->roles[role]);
}

static struct error *load_scope(struct loader *loader, struct scope_layout *part,
				enum ctf_scope scope, const struct tsdl_type *type, size_t count)
{
	struct error *err = load_layout(loader, &part->layout, scope, type, count);
	find_roles(part);
	return err;
}

/* Whether the first members of a structure are plain integers, of which at most one is a time. */
static bool is_flat_header(const struct tsdl_type *type, size_t count)
{
	size_t times = 0;
	for (size_t i = 0; i < MIN(count, type->members.count); i++) {
		const struct tsdl_entry *member = &type->members.items[i];
		if (!tsdl_fits_word(member->type))
			return false;
		times += member->type->clock || strcmp(member->name, role_names[ROLE_TIME]) == 0;
	}
	return type->kind == TSDL_STRUCT && times <= 1;
}

/*
 * Most headers are flat, or end with a variant of flat structures, by which they are short for most
 * events and long for the rest. Returns the tag of such a variant, or NULL.
 */
static const struct tsdl_entry *find_header_tag(const struct tsdl_type *type)
{
	size_t count = type->members.count;
	const struct tsdl_type *variant = count ? type->members.items[count - 1].type : NULL;
	if (!variant || variant->kind != TSDL_VARIANT || !variant->path ||
	    !is_flat_header(type, count - 1))
		return NULL;
	const struct tsdl_entry *tag = tsdl_find(&type->members, variant->path);
	if (!tag || !tag->type->label_count || tag->type->label_count > OPTIONS_MAX ||
	    tag->type->is_signed)
		return NULL;
	for (size_t i = 0; i < tag->type->label_count; i++) {
		const struct tsdl_entry *option = tsdl_option(variant, tag->type->labels[i].name);
		if (!option || !is_flat_header(option->type, SIZE_MAX))
			return NULL;
	}
	return tag;
}

static struct error *load_header(struct loader *loader, struct stream_schema *stream,
				 const struct tsdl_type *type)
{
	const struct tsdl_entry *tag = type ? find_header_tag(type) : NULL;
	if (!tag) {
		if (type && !is_flat_header(type, SIZE_MAX)) {
			stream->walked_header = type;
			loader->schema->has_nested = true;
		}
		return load_scope(loader, &stream->header, CTF_EVENT_HEADER, type, SIZE_MAX);
	}

	size_t count = type->members.count - 1;
	const struct tsdl_type *variant = type->members.items[count].type;
	struct error *err = load_scope(loader, &stream->header, CTF_EVENT_HEADER, type, count);
	stream->tag = (int)(tag - type->members.items);
	for (size_t i = 0; i < tag->type->label_count && !err; i++) {
		const struct label *label = &tag->type->labels[i];
		struct header_option *option = array_push(stream->options, stream->option_count);
		option->low = label->low;
		option->high = label->high;
		err = load_scope(loader, &option->part, CTF_EVENT_HEADER,
				 tsdl_option(variant, label->name)->type, SIZE_MAX);
	}
	return err;
}

static bool is_plain_id(const struct scope_layout *context, enum role role, int index)
{
	const struct fixed_step *step = &context->layout.fixed[index];
	return context->roles[role] == index && step->sign == UINT32_C(1) << 31;
}

static void find_packed_form(struct stream_schema *stream)
{
	const struct layout *id = &stream->header.layout, *context = &stream->context.layout;
	if (!stream->option_count || id->step_count != 1 || id->align != 8 ||
	    stream->header.roles[ROLE_ID] != 0 || id->steps->type.is_signed ||
	    id->steps->big_endian || context->align > 8 ||
	    context->fixed_count != context->step_count)
		return;
	const struct header_option *option = stream->options;
	const struct layout *time = &option->part.layout;
	if (option->low || time->step_count != 1 || !option->part.bits[ROLE_TIME] ||
	    time->align > 8 || time->steps->big_endian)
		return;
	unsigned time_at = bits_align(id->steps->bits, time->align),
		 bits = time_at + option->part.bits[ROLE_TIME];
	if (bits <= 64 && bits % 8 == 0)
		stream->packed =
			(struct packed_form){ UINT64_MAX >> (64 - id->steps->bits),
					      option->high + 1,
					      UINT64_MAX >> (64 - option->part.bits[ROLE_TIME]),
					      time_at,
					      bits,
					      bits + context->fixed_bits,
					      .has_only_ids =
						      context->step_count == 2 &&
						      is_plain_id(&stream->context, ROLE_VPID, 0) &&
						      is_plain_id(&stream->context, ROLE_VTID, 1) };
}

static void add_packed_event(struct stream_schema *stream, uint64_t id,
			     const struct event_schema *event)
{
	struct packed_form *packed = &stream->packed;
	if (id >= packed->id_end || id > stream->events.count + PACKED_ID_GAP_MAX ||
	    stream->joins_contexts || event->context.step_count || event->context.align > 8 ||
	    event->payload.align > 8 || !event->payload.fixed || event->payload.has_nested)
		return;
	while (packed->event_count <= id)
		*array_push(packed->events, packed->event_count) = NULL;
	packed->events[id] = event;
}

/* Returns the name of the first clock that a number within the type is mapped to, or NULL. */
static const char *find_clock_name(struct loader *loader, const struct tsdl_type *type)
{
	if (!type || !loader->budget)
		return NULL;
	loader->budget--;
	const char *name = type->clock;
	for (size_t i = 0; !name && i < type->members.count; i++)
		name = find_clock_name(loader, type->members.items[i].type);
	return name;
}

static uint64_t clock_frequency(const struct tsdl_entries *clock)
{
	return tsdl_number(clock, "freq", NS_PER_S);
}

/* In nanoseconds. */
static uint64_t clock_offset(const struct tsdl_entries *clock)
{
	const struct tsdl_entry *offset = tsdl_find(clock, "offset");
	__int128 cycles = tsdl_number(clock, "offset", 0);
	if (offset && offset->is_negative)
		cycles = (int64_t)cycles;
	return tsdl_number(clock, "offset_s", 0) * NS_PER_S +
	       (uint64_t)(cycles * NS_PER_S / clock_frequency(clock));
}

/* A stream whose times name no clock has the trace's first, or else counts nanoseconds. */
static void choose_clock(struct loader *loader, struct stream_schema *stream,
			 const struct tsdl_entries *entries)
{
	stream->frequency = NS_PER_S;
	if (!loader->clock_count)
		return;
	const char *name = find_clock_name(loader, tsdl_type(entries, "event.header"));
	if (name)
		stream->header_clock = xstrdup(name);
	else
		name = find_clock_name(loader, tsdl_type(entries, "packet.context"));
	const struct tsdl_entries *clock = loader->clocks[0];
	for (size_t i = 0; name && i < loader->clock_count; i++)
		if (strcmp(tsdl_text(loader->clocks[i], "name"), name) == 0)
			clock = loader->clocks[i];
	stream->frequency = clock_frequency(clock);
	stream->epoch_shift = (int64_t)(clock_offset(clock) - clock_offset(loader->clocks[0]));
}

bool packet_field_is_shown(const struct scope_layout *packet_context, size_t index)
{
	for (int role = ROLE_BEGIN; role <= ROLE_CPU; role++)
		if (packet_context->roles[role] == (int)index)
			return false;
	return true;
}

static struct error *load_stream(struct loader *loader, const struct tsdl_entries *entries)
{
	struct schema *schema = loader->schema;
	uint64_t id = tsdl_number(entries, "id", 0);
	if (map_get(&schema->streams, id))
		return error_new("two streams have the id %" PRIu64, id);
	struct stream_schema *stream = xcalloc(1, sizeof(*stream));
	map_put(&schema->streams, id, stream);
	schema->default_stream_id = schema->streams.count == 1 ? id : 0;
	struct error *err = load_header(loader, stream, tsdl_type(entries, "event.header"));
	if (!err)
		err = load_scope(loader, &stream->packet_context, CTF_PACKET_CONTEXT,
				 tsdl_type(entries, "packet.context"), SIZE_MAX);
	if (!err)
		err = load_scope(loader, &stream->context, CTF_STREAM_CONTEXT,
				 tsdl_type(entries, "event.context"), SIZE_MAX);
	if (err)
		return err;
	choose_clock(loader, stream, entries);
	for (size_t i = 0; i < stream->packet_context.layout.field_count; i++)
		stream->joins_contexts |= packet_field_is_shown(&stream->packet_context, i);
	// LTTng's kernel traces often have only the machine's own ids.
	if (!schema->is_wefts && stream->context.roles[ROLE_VTID] < 0) {
		stream->context.roles[ROLE_VTID] = layout_find(&stream->context.layout, "tid");
		if (stream->context.roles[ROLE_VPID] < 0)
			stream->context.roles[ROLE_VPID] =
				layout_find(&stream->context.layout, "pid");
	}
	if (stream->frequency == NS_PER_S)
		find_packed_form(stream);
	return NULL;
}

static struct stream_schema *find_stream(const struct schema *schema,
					 const struct tsdl_entries *event)
{
	return map_get(&schema->streams,
		       tsdl_number(event, "stream_id", schema->default_stream_id));
}

/* This runs on every event before any is loaded, since it changes how the whole stream is read. */
static struct error *note_event_context(struct loader *loader, const struct tsdl_entries *entries)
{
	struct stream_schema *stream = find_stream(loader->schema, entries);
	const struct tsdl_type *context = tsdl_type(entries, "context");
	if (stream && context && context->members.count)
		stream->joins_contexts = true;
	return NULL;
}

/* A context whose name is already taken gets its scope's name as a prefix. */
static struct error *join_contexts(struct loader *loader, const struct stream_schema *stream,
				   struct event_schema *event)
{
	const struct {
		const struct layout *layout;
		const char *prefix;
	} parts[] = { { &stream->context.layout, "stream." },
		      { &event->context, "event." },
		      { &stream->packet_context.layout, "packet." } };
	struct layout *joined = &event->joined.layout;
	for (size_t part = 0, count = 0; part < COUNT_OF(parts); part++) {
		const struct layout *layout = parts[part].layout;
		for (size_t i = 0; i < layout->field_count; i++) {
			struct field field = layout->fields[i];
			if (layout->scope == CTF_PACKET_CONTEXT &&
			    !packet_field_is_shown(&stream->packet_context, i))
				continue;
			size_t cost = 1 + (count + strlen(field.name)) / 64 + field.label_count;
			if (loader->budget < cost)
				return error_new("it describes too many fields");
			loader->budget -= cost;
			bool is_taken = false;
			for (size_t j = 0; j < joined->field_count && !is_taken; j++)
				is_taken = strcmp(joined->fields[j].name, field.name) == 0;
			scoped_free char *name =
				xasprintf("%s%s", is_taken ? parts[part].prefix : "", field.name);
			field.name = name;
			field_copy(array_push(joined->fields, joined->field_count), &field);
			*array_push(event->origins, count) =
				(struct context_origin){ layout->scope, i };
		}
	}
	find_roles(&event->joined);
	// The stream's contexts come first, so their indexes are the same here.
	for (int role = ROLE_VPID; role <= ROLE_VTID; role++)
		if (stream->context.roles[role] >= 0)
			event->joined.roles[role] = stream->context.roles[role];
	loader->schema->scope_values_max =
		MAX(loader->schema->scope_values_max, joined->field_count);
	return NULL;
}

static void find_clock_fields(struct stream_schema *stream, struct event_schema *event)
{
	const struct layout *layouts[] = { &stream->context.layout, &event->context,
					   &event->payload };
	for (size_t i = 0; stream->header_clock && i < COUNT_OF(layouts); i++) {
		for (size_t j = 0; j < layouts[i]->step_count; j++) {
			const struct layout_step *step = &layouts[i]->steps[j];
			if (strings_equal(step->clock, stream->header_clock) && !step->nested)
				*array_push(event->clock_fields, event->clock_field_count) =
					(struct clock_field){ layouts[i]->scope, step->index,
							      step->bits };
		}
	}
	// The packed form counts on from the time of the previous event.
	if (event->clock_field_count)
		stream->packed.id_end = stream->packed.event_count = 0;
}

static struct error *load_event(struct loader *loader, const struct tsdl_entries *entries)
{
	if (strcmp(tsdl_text(entries, "name"), CTF_FILLER_EVENT) == 0 &&
	    tsdl_number(entries, "id", 0) == 0)
		return NULL;
	struct schema *schema = loader->schema;
	struct event_schema *event = xcalloc(1, sizeof(*event));
	*array_push(schema->events, schema->event_count) = event;
	event->type.name = xstrdup(tsdl_text(entries, "name"));
	event->type.level = (int)MIN(tsdl_number(entries, "loglevel", LEVEL_DEFAULT), LEVEL_LAST);

	struct stream_schema *stream = find_stream(schema, entries);
	uint64_t id = tsdl_number(entries, "id", 0);
	if (!stream)
		return error_new("event '%.80s': its stream is not defined", event->type.name);
	struct error *err = NULL;
	if (map_put(&stream->events, id, event))
		err = error_new("another event has its id");
	if (!err)
		err = load_layout(loader, &event->context, CTF_EVENT_CONTEXT,
				  tsdl_type(entries, "context"), SIZE_MAX);
	if (!err)
		err = load_layout(loader, &event->payload, CTF_PAYLOAD,
				  tsdl_type(entries, "fields"), SIZE_MAX);
	if (!err && stream->joins_contexts)
		err = join_contexts(loader, stream, event);
	if (err)
		return error_context(err, "event '%.80s'", event->type.name);
	stream->default_id = stream->events.count == 1 ? id : 0;
	find_clock_fields(stream, event);
	add_packed_event(stream, id, event);
	event->type.fields = event->payload.fields;
	event->type.field_count = event->payload.field_count;
	event_type_interpret(&event->type, tsdl_text(entries, "model.emf.uri"), schema->is_kernel);
	return NULL;
}

static struct error *load_trace(struct loader *loader, const struct tsdl_entries *entries)
{
	if (loader->has_trace)
		return error_new("it has two trace blocks");
	loader->has_trace = true;
	loader->order = tsdl_byte_order(entries);
	// Without a UUID, nothing says that another trace is a part of this one.
	const char *uuid = tsdl_text(entries, "uuid");
	if (!loader->schema->is_wefts)
		loader->schema->identity = *uuid ? text_hash(uuid) : (uintptr_t)loader->schema;
	return load_scope(loader, &loader->schema->packet_header, CTF_PACKET_HEADER,
			  tsdl_type(entries, "packet.header"), SIZE_MAX);
}

static struct error *load_clock(struct loader *loader, const struct tsdl_entries *entries)
{
	if (!clock_frequency(entries))
		return error_new("its clock has no frequency");
	if (!loader->clock_count) {
		struct schema *schema = loader->schema;
		schema->epoch_offset = (int64_t)clock_offset(entries);
		free(schema->clock_uuid);
		schema->clock_uuid = xstrdup(tsdl_text(entries, "uuid"));
		schema->names.boot = text_hash(schema->clock_uuid);
	}
	*array_push(loader->clocks, loader->clock_count) = entries;
	return NULL;
}

/*
 * Before 2.11, LTTng could end a packet before its last event. barectf could begin one after its
 * first event, and of other tracers nothing is known.
 */
static bool has_exact_packet_times(const struct tsdl_entries *environment)
{
	uint64_t major = tsdl_number(environment, "tracer_major", 0);
	return text_has_prefix(tsdl_text(environment, "tracer_name"), "lttng-") &&
	       (major > 2 || (major == 2 && tsdl_number(environment, "tracer_minor", 0) >= 11));
}

static struct error *load_environment(struct loader *loader, const struct tsdl_entries *entries)
{
	uint64_t version = tsdl_number(entries, "weft_format", 0);
	loader->schema->is_wefts = version;
	loader->schema->lists_thread_ends = version >= 2;
	loader->schema->has_exact_packet_times = version || has_exact_packet_times(entries);
	loader->schema->pid = (int64_t)tsdl_number(entries, "vpid", -1);
	loader->schema->is_kernel = strcmp(tsdl_text(entries, "domain"), "kernel") == 0;
	loader->schema->names.user = tsdl_number(entries, "tracer_buffering_id", 0);
	const char *recording = tsdl_text(entries, "weft_recording");
	free(loader->schema->recording);
	loader->schema->recording =
		*recording ? xstrdup(recording) :
			     xasprintf("%s %s", tsdl_text(entries, "trace_name"),
				       tsdl_text(entries, "trace_creation_datetime"));
	free(loader->schema->kernel_release);
	loader->schema->kernel_release = xstrdup(tsdl_text(entries, "kernel_release"));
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
	{ "env", load_environment }, { "trace", load_trace },	      { "clock", load_clock },
	{ "stream", load_stream },   { "event", note_event_context }, { "event", load_event },
};

static struct error *load_document(struct schema *schema, const struct tsdl_document *document)
{
	struct loader loader = { .schema = schema, .budget = EXPANSION_MAX };
	struct error *err = NULL;
	for (size_t kind = 0; kind < COUNT_OF(block_kinds) && !err; kind++) {
		for (size_t i = 0; i < document->block_count && !err; i++)
			if (strcmp(document->blocks[i].kind, block_kinds[kind].kind) == 0)
				err = block_kinds[kind].load(&loader, &document->blocks[i].entries);
		// A trace with one stream, which has no headers or contexts, need not declare it.
		if (!err && block_kinds[kind].load == load_stream && !schema->streams.count)
			err = load_stream(&loader, &(struct tsdl_entries){ 0 });
	}
	free(loader.clocks);
	return err || loader.has_trace ? err : error_new("it describes no trace");
}

struct error *schema_parse(struct schema *schema, struct text *source)
{
	*schema = (struct schema){ .pid = -1,
				   .recording = xstrdup(" "),
				   .kernel_release = xstrdup(""),
				   .clock_uuid = xstrdup("") };
	struct error *err = metadata_text_extract(source);
	if (err)
		return err;
	if (!(err = tsdl_parse(text_string(source), &schema->document)))
		err = load_document(schema, &schema->document);
	if (!schema->has_nested) {
		tsdl_destroy(&schema->document);
		schema->document = (struct tsdl_document){ 0 };
	}
	return err;
}

struct error *schema_load(struct schema *schema, const char *directory)
{
	*schema = (struct schema){ 0 };
	scoped_free char *path = xasprintf("%s/" CTF_METADATA_FILE, directory);
	scoped_text struct text source = { 0 };
	int code = file_read(AT_FDCWD, path, METADATA_MAX, &source);
	if (code)
		return error_os(code, "cannot read '%s'", path);
	struct error *err = schema_parse(schema, &source);
	schema->directory = xstrdup(directory);
	return err ? error_context(err, "'%s' is damaged, or not for this weft", path) : NULL;
}

void schema_extend(struct schema *schema, struct schema *later)
{
	// Weft's own have one class of stream, and number their events in order.
	struct stream_schema *stream = map_get(&schema->streams, 0);
	size_t known = schema->event_count;
	for (size_t id = known; stream && id < later->event_count; id++) {
		map_put(&stream->events, id,
			*array_push(schema->events, schema->event_count) = later->events[id]);
		add_packed_event(stream, id, later->events[id]);
	}
	later->event_count -= schema->event_count - known;
}

static void stream_schema_destroy(void *pointer)
{
	struct stream_schema *stream = pointer;
	layout_destroy(&stream->packet_context.layout);
	layout_destroy(&stream->header.layout);
	layout_destroy(&stream->context.layout);
	for (size_t i = 0; i < stream->option_count; i++)
		layout_destroy(&stream->options[i].part.layout);
	free(stream->options);
	free(stream->header_clock);
	free(stream->packed.events);
	map_destroy(&stream->events, NULL);
	free(stream);
}

void schema_destroy(struct schema *schema)
{
	pauses_destroy(&schema->pauses);
	layout_destroy(&schema->packet_header.layout);
	map_destroy(&schema->streams, stream_schema_destroy);
	for (size_t i = 0; i < schema->event_count; i++) {
		layout_destroy(&schema->events[i]->context);
		layout_destroy(&schema->events[i]->payload);
		layout_destroy(&schema->events[i]->joined.layout);
		free(schema->events[i]->origins);
		free(schema->events[i]->clock_fields);
		free(schema->events[i]->type.name);
		free(schema->events[i]->type.spellings);
		free(schema->events[i]);
	}
	free(schema->events);
	free(schema->recording);
	free(schema->kernel_release);
	free(schema->directory);
	free(schema->clock_uuid);
	tsdl_destroy(&schema->document);
}
