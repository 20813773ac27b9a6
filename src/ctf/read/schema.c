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
#include "ctf/read/metadata_file.h"
#include "ctf/read/tsdl/tsdl.h"

#define METADATA_MAX (64 * MIB)

enum { EXPANSION_MAX = 1 << 21, OPTIONS_MAX = 64, PACKED_ID_GAP_MAX = 1024 };
/* The limits of a growing schema. Weft writes no payload and no context with this many values. */
enum { GROWING_VALUES_MAX = 1024, GROWING_SCOPE_VALUES_MAX = 128 };

struct loader {
	struct schema *schema;
	const struct trace_class *trace;
	size_t budget; /* how many more steps and labels the metadata may expand to */
};

/*
 * Raises `*most`, which is one of the schema's bounds on a number of values, to at least `count`.
 */
static struct error *make_room(const struct schema *schema, size_t *most, size_t count)
{
	if (schema->is_growing && count > *most)
		return error_new("it describes too many fields");
	*most = MAX(*most, count);
	return NULL;
}

static struct error *load_layout(struct loader *loader, struct layout *layout, enum ctf_scope scope,
				 const struct field_class *class, size_t count)
{
	struct schema *schema = loader->schema;
	layout->scope = scope;
	struct error *err =
		layout_init(layout, class, count, loader->trace->byte_order, &loader->budget);
	size_t *most = scope == CTF_PAYLOAD ? &schema->values_max : &schema->scope_values_max;
	schema->has_nested |= layout->has_nested;
	return err ? err : make_room(schema, most, layout->step_count);
}

static void find_roles(struct scope_layout *part)
{
	const struct layout *layout = &part->layout;
	for (int role = 0; role < ROLE_COUNT; role++)
		part->roles[role] = -1;
	for (size_t i = 0; i < layout->step_count; i++)
		if (layout->steps[i].role && layout->steps[i].type.shape == SHAPE_NUMBER)
			part->roles[layout->steps[i].role] = (int)layout->steps[i].index;
	part->roles[ROLE_CPU] = layout_find(layout, "cpu_id");
	part->roles[ROLE_VPID] = layout_find(layout, "vpid");
	part->roles[ROLE_VTID] = layout_find(layout, "vtid");
	// A field of an event's header that is mapped to a clock is the time, whatever its role.
	for (size_t i = 0; layout->scope == CTF_EVENT_HEADER && i < layout->step_count; i++)
		if (layout->steps[i].clock && !layout->steps[i].nested)
			part->roles[ROLE_TIME] = (int)layout->steps[i].index;
	for (int role = 0; role < ROLE_COUNT; role++)
		part->bits[role] = layout_bits(layout, part->roles[role]);
}

static struct error *load_scope(struct loader *loader, struct scope_layout *part,
				enum ctf_scope scope, const struct field_class *class, size_t count)
{
	struct error *err = load_layout(loader, &part->layout, scope, class, count);
	find_roles(part);
	return err;
}

/* Returns whether the first members of a structure are plain numbers, with at most one time. */
static bool is_flat_header(const struct field_class *class, size_t count)
{
	size_t times = 0;
	for (size_t i = 0; i < MIN(count, class->members.count); i++) {
		const struct field_member *member = &class->members.items[i];
		if (!field_class_fits_word(member->class))
			return false;
		times += member->class->clock || member->role == ROLE_TIME;
	}
	return class->kind == FIELD_CLASS_STRUCT && times <= 1;
}

/*
 * Most headers are flat, or end with a variant of flat structures, by which they are short for most
 * events and long for the rest. Returns the tag of such a variant, or NULL.
 */
static const struct field_member *find_header_tag(const struct field_class *class)
{
	size_t count = class->members.count;
	const struct field_class *variant = count ? class->members.items[count - 1].class : NULL;
	if (!variant || variant->kind != FIELD_CLASS_VARIANT || !variant->location.path ||
	    variant->location.is_absolute || !is_flat_header(class, count - 1))
		return NULL;
	const struct field_member *tag = field_class_find_member(class, variant->location.path);
	if (!tag || !tag->class->label_count || tag->class->label_count > OPTIONS_MAX ||
	    tag->class->is_signed)
		return NULL;
	for (size_t i = 0; i < tag->class->label_count; i++) {
		const struct field_member *option =
			variant_find_option(variant, tag->class->labels[i].name);
		if (!option || !is_flat_header(option->class, SIZE_MAX))
			return NULL;
	}
	return tag;
}

static struct error *load_header(struct loader *loader, struct stream_schema *stream,
				 const struct field_class *class)
{
	const struct field_member *tag = class ? find_header_tag(class) : NULL;
	if (!tag) {
		if (class && !is_flat_header(class, SIZE_MAX)) {
			stream->walked_header = class;
			loader->schema->has_nested = true;
		}
		return load_scope(loader, &stream->header, CTF_EVENT_HEADER, class, SIZE_MAX);
	}

	size_t count = class->members.count - 1;
	const struct field_class *variant = class->members.items[count].class;
	struct error *err = load_scope(loader, &stream->header, CTF_EVENT_HEADER, class, count);
	stream->tag = (int)(tag - class->members.items);
	for (size_t i = 0; i < tag->class->label_count && !err; i++) {
		const struct enum_label *label = &tag->class->labels[i];
		struct header_option *option = array_push(stream->options, stream->option_count);
		option->low = label->low;
		option->high = label->high;
		err = load_scope(loader, &option->part, CTF_EVENT_HEADER,
				 variant_find_option(variant, label->name)->class, SIZE_MAX);
	}
	return err;
}

static bool is_plain_id(const struct scope_layout *context, enum field_role role, int index)
{
	const struct fixed_step *step = &context->layout.fixed[index];
	return context->roles[role] == index && step->sign == UINT32_C(1) << 31;
}

/* Sets the stream's packed form, if the first option of its event header has that form. */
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

/* Lets decoder_next_packed() read an event class, if the class is simple enough. */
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

/* Returns the name of the first clock that a number within the class is mapped to, or NULL. */
static const char *find_clock_name(struct loader *loader, const struct field_class *class)
{
	if (!class || !loader->budget)
		return NULL;
	loader->budget--;
	const char *name = class->clock;
	for (size_t i = 0; !name && i < class->members.count; i++)
		name = find_clock_name(loader, class->members.items[i].class);
	return name;
}

/* A stream whose times name no clock has the trace's first clock, or else counts nanoseconds. */
static void choose_clock(struct loader *loader, struct stream_schema *stream,
			 const struct stream_class *class)
{
	const struct trace_class *trace = loader->trace;
	stream->frequency = NS_PER_S;
	if (!trace->clock_count)
		return;
	const char *name = find_clock_name(loader, class->event_header);
	stream->header_clock = string_copy(name);
	if (!name)
		name = find_clock_name(loader, class->packet_context);
	const struct clock_class *clock = trace->clocks;
	for (size_t i = 0; name && i < trace->clock_count; i++)
		if (strcmp(trace->clocks[i].name, name) == 0)
			clock = &trace->clocks[i];
	stream->frequency = clock->frequency;
	stream->epoch_shift = (int64_t)(clock->epoch_offset - trace->clocks->epoch_offset);
}

/* Returns whether a field of a packet's context has no role, and so is shown with each event. */
static bool packet_field_is_shown(const struct scope_layout *packet_context, size_t index)
{
	for (int role = ROLE_BEGIN; role <= ROLE_CPU; role++)
		if (packet_context->roles[role] == (int)index)
			return false;
	return true;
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

static struct error *load_stream(struct loader *loader, const struct stream_class *class)
{
	struct schema *schema = loader->schema;
	uint64_t id = class->id;
	if (map_get(&schema->streams, id))
		return error_new("two streams have the id %" PRIu64, id);
	struct stream_schema *stream = xcalloc(1, sizeof(*stream));
	struct error *err = load_header(loader, stream, class->event_header);
	if (!err)
		err = load_scope(loader, &stream->packet_context, CTF_PACKET_CONTEXT,
				 class->packet_context, SIZE_MAX);
	if (!err)
		err = load_scope(loader, &stream->context, CTF_STREAM_CONTEXT, class->event_context,
				 SIZE_MAX);
	if (err) {
		stream_schema_destroy(stream);
		return err;
	}
	map_put(&schema->streams, id, stream);
	schema->default_stream_id = schema->streams.count == 1 ? id : 0;
	choose_clock(loader, stream, class);
	for (size_t i = 0; i < stream->packet_context.layout.field_count; i++)
		stream->joins_contexts |= packet_field_is_shown(&stream->packet_context, i);
	// LTTng's kernel traces often have only the ids of the initial PID namespace.
	if (!schema->is_from_weft && stream->context.roles[ROLE_VTID] < 0) {
		stream->context.roles[ROLE_VTID] = layout_find(&stream->context.layout, "tid");
		if (stream->context.roles[ROLE_VPID] < 0)
			stream->context.roles[ROLE_VPID] =
				layout_find(&stream->context.layout, "pid");
	}
	if (stream->frequency == NS_PER_S)
		find_packed_form(stream);
	return NULL;
}

static bool has_own_contexts(const struct event_class *class)
{
	return class->context && class->context->members.count;
}

/* This runs on every event before any is loaded, since it changes how the whole stream is read. */
static void note_event_context(struct schema *schema, const struct event_class *class)
{
	struct stream_schema *stream = map_get(&schema->streams, class->stream_id);
	if (stream && has_own_contexts(class))
		stream->joins_contexts = true;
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
	return make_room(loader->schema, &loader->schema->scope_values_max, joined->field_count);
}

static void find_clock_fields(struct stream_schema *stream, struct event_schema *event)
{
	const struct layout *layouts[] = { &stream->context.layout, &event->context,
					   &event->payload };
	for (size_t i = 0; stream->header_clock && i < COUNT_OF(layouts); i++) {
		for (size_t j = 0; j < layouts[i]->step_count; j++) {
			const struct layout_step *step = &layouts[i]->steps[j];
			if (string_equal(step->clock, stream->header_clock) && !step->nested)
				*array_push(event->clock_fields, event->clock_field_count) =
					(struct clock_field){ layouts[i]->scope, step->index,
							      step->bits };
		}
	}
	// The packed form counts on from the time of the previous event.
	if (event->clock_field_count)
		stream->packed.id_end = stream->packed.event_count = 0;
}

static void event_schema_destroy(struct event_schema *event)
{
	layout_destroy(&event->context);
	layout_destroy(&event->payload);
	layout_destroy(&event->joined.layout);
	free(event->origins);
	free(event->clock_fields);
	free(event->type.name);
	free(event->type.selectors);
	free(event);
}

/* The schema gains the event class only if this succeeds. */
static struct error *load_event(struct loader *loader, const struct event_class *class)
{
	if (strcmp(class->name, CTF_FILLER_EVENT) == 0 && class->id == 0)
		return NULL;
	struct schema *schema = loader->schema;
	struct stream_schema *stream = map_get(&schema->streams, class->stream_id);
	uint64_t id = class->id;
	if (!stream)
		return error_new("event '%.80s': its stream is not defined", class->name);
	if (map_get(&stream->events, id))
		return error_new("event '%.80s': another event has its id", class->name);
	if (has_own_contexts(class) && !stream->joins_contexts)
		return error_new("event '%.80s': it is too late to add contexts to its stream",
				 class->name);

	struct event_schema *event = xcalloc(1, sizeof(*event));
	struct error *err =
		load_layout(loader, &event->context, CTF_EVENT_CONTEXT, class->context, SIZE_MAX);
	if (!err)
		err = load_layout(loader, &event->payload, CTF_PAYLOAD, class->payload, SIZE_MAX);
	if (!err && stream->joins_contexts)
		err = join_contexts(loader, stream, event);
	if (err) {
		event_schema_destroy(event);
		return error_context(err, "event '%.80s'", class->name);
	}
	*array_push(schema->events, schema->event_count) = event;
	map_put(&stream->events, id, event);
	event->type.name = xstrdup(class->name);
	event->type.level = (int)MIN(class->level, LEVEL_LAST);
	stream->default_id = stream->events.count == 1 ? id : 0;
	find_clock_fields(stream, event);
	add_packed_event(stream, id, event);
	event->type.fields = event->payload.fields;
	event->type.field_count = event->payload.field_count;
	event_type_interpret(&event->type, class->uri, schema->is_kernel);
	return NULL;
}

/*
 * Before 2.11, LTTng could end a packet before its last event. barectf could begin one after its
 * first event, and of other tracers nothing is known.
 */
static bool has_exact_packet_times(const struct trace_class *trace)
{
	uint64_t major = environment_number(trace, "tracer_major", 0);
	return text_has_prefix(environment_text(trace, "tracer_name"), "lttng-") &&
	       (major > 2 || (major == 2 && environment_number(trace, "tracer_minor", 0) >= 11));
}

static void load_environment(struct schema *schema, const struct trace_class *trace)
{
	uint64_t version = environment_number(trace, "weft_format", 0);
	schema->is_from_weft = version;
	schema->lists_thread_ends = version >= 2;
	schema->has_exact_packet_times = version || has_exact_packet_times(trace);
	schema->pid = (int64_t)environment_number(trace, "vpid", -1);
	schema->is_kernel = strcmp(environment_text(trace, "domain"), "kernel") == 0;
	schema->names.user = environment_number(trace, "tracer_buffering_id", 0);
	const char *recording = environment_text(trace, "weft_recording");
	schema->recording = *recording ?
				    xstrdup(recording) :
				    xasprintf("%s %s", environment_text(trace, "trace_name"),
					      environment_text(trace, "trace_creation_datetime"));
	schema->kernel_release = xstrdup(environment_text(trace, "kernel_release"));
}

static struct error *load_classes(struct schema *schema, const struct trace_class *trace)
{
	// Without a UUID, nothing says that another trace is a part of this one.
	if (!schema->is_from_weft)
		schema->identity = *trace->uuid ? text_hash(trace->uuid) : (uintptr_t)schema;
	if (trace->clock_count) {
		schema->epoch_offset = (int64_t)trace->clocks->epoch_offset;
		string_set(&schema->clock_uuid, trace->clocks->uuid);
		schema->names.boot = text_hash(schema->clock_uuid);
	}
	struct loader loader = { schema, trace, EXPANSION_MAX };
	struct error *err = load_scope(&loader, &schema->packet_header, CTF_PACKET_HEADER,
				       trace->packet_header, SIZE_MAX);
	for (size_t i = 0; i < trace->stream_count && !err; i++)
		err = load_stream(&loader, &trace->streams[i]);
	for (size_t i = 0; i < trace->event_count; i++)
		note_event_context(schema, &trace->events[i]);
	for (size_t i = 0; i < trace->event_count && !err; i++)
		err = load_event(&loader, &trace->events[i]);
	return err;
}

struct error *schema_parse(struct schema *schema, struct text *metadata)
{
	*schema = (struct schema){ .clock_uuid = xstrdup("") };
	struct error *err = metadata_file_parse(metadata, &schema->classes);
	// Even a schema that cannot be used has its strings.
	load_environment(schema, &schema->classes);
	if (!err)
		err = load_classes(schema, &schema->classes);
	if (!schema->has_nested)
		trace_class_destroy(&schema->classes);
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
	return err ? error_context(err,
				   "'%s' is damaged, or is in a form that this weft cannot read",
				   path) :
		     NULL;
}

struct error *schema_parse_growing(struct schema *schema, const char *metadata)
{
	*schema = (struct schema){ .values_max = GROWING_VALUES_MAX,
				   .scope_values_max = GROWING_SCOPE_VALUES_MAX,
				   .is_growing = true,
				   .clock_uuid = xstrdup("") };
	struct error *err = tsdl_read(metadata, &schema->classes);
	load_environment(schema, &schema->classes);
	return err ? err : load_classes(schema, &schema->classes);
}

struct error *schema_extend(struct schema *schema, const char *declarations)
{
	struct trace_class *trace = &schema->classes;
	size_t known_streams = trace->stream_count, known_events = trace->event_count;
	struct error *err = tsdl_read_more(declarations, trace);
	struct loader loader = { schema, trace, EXPANSION_MAX };
	for (size_t i = known_streams; i < trace->stream_count; i++)
		error_keep_first(&err, load_stream(&loader, &trace->streams[i]));
	for (size_t i = known_events; i < trace->event_count; i++)
		error_keep_first(&err, load_event(&loader, &trace->events[i]));
	return err;
}

bool schema_has_thread_ids(const struct schema *schema)
{
	map_for_each (const struct stream_schema, stream, &schema->streams)
		if (stream->context.roles[ROLE_VTID] < 0)
			return false;
	return true;
}

void schema_destroy(struct schema *schema)
{
	pauses_destroy(&schema->pauses);
	layout_destroy(&schema->packet_header.layout);
	map_destroy(&schema->streams, stream_schema_destroy);
	for (size_t i = 0; i < schema->event_count; i++)
		event_schema_destroy(schema->events[i]);
	free(schema->events);
	free(schema->recording);
	free(schema->kernel_release);
	free(schema->clock_uuid);
	trace_class_destroy(&schema->classes);
}
