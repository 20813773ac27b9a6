#include "record/user/app_types.h"

#include <stdlib.h>

#include "base/cursor.h"
#include "event/lttng_helper_events.h"
#include "record/common/recording.h"

/* A range that ran backwards would make the metadata invalid, so such an end is ignored. */
static void set_range_end(struct field *field, int64_t end)
{
	struct enum_label *label = &field->labels[field->label_count - 1];
	if (field->type.is_signed ? end > label->low : (uint64_t)end > (uint64_t)label->low)
		label->high = end;
}

static void read_labels(struct cursor *body, struct field *field)
{
	for (uint32_t count = cursor_u32(body); count && !body->failed; count--) {
		int64_t value = (int64_t)cursor_u64(body);
		const char *name = cursor_string(body);
		if (name && field->label_count && strcmp(name, LABEL_RANGE_END) == 0)
			set_range_end(field, value);
		else if (name)
			*array_push(field->labels, field->label_count) =
				(struct enum_label){ xstrdup(name), value, value };
	}
}

static uint32_t add_to_trace(const struct app_types *types, const struct event_type *type,
			     uint64_t unwritten)
{
	scoped_free struct field *fields = xcalloc(type->field_count, sizeof(*fields));
	struct event_type written = *type;
	written.fields = fields;
	written.field_count = 0;
	written.has_unwritten = unwritten;
	for (size_t i = 0; i < type->field_count; i++)
		if (!(unwritten >> i & 1))
			fields[written.field_count++] = type->fields[i];
	return ctf_writer_add_type(types->writer, types->class, &written);
}

static void add_step(struct app_type *app, const struct field *field, bool is_unwritten)
{
	struct copy_step step = { COPY_NUMBERS, is_unwritten, field->type.size, field->type.size };
	if (field->type.shape != SHAPE_NUMBER) {
		step.kind = field->type.shape == SHAPE_STRING ? COPY_STRING : COPY_ARRAY;
		step.size = field->length * field->type.size;
	}
	struct copy_step *last = app->step_count ? &app->steps[app->step_count - 1] : NULL;
	if (last && last->kind == COPY_NUMBERS && step.kind == COPY_NUMBERS &&
	    last->is_unwritten == is_unwritten)
		last->size += step.size;
	else
		app->steps[app->step_count++] = step;
}

static struct app_type *app_type_create(struct app_types *types, struct event_type *type,
					uint64_t unwritten)
{
	struct app_type *app = xcalloc(1, sizeof(*app));
	// Unwritten fields are left out only of a plain recorded event. Captures and keys may need
	// them.
	if (types->recording->rules->mode == RECORDER_NOTIFIES || types->is_counting || type->phase)
		unwritten = 0;
	app->id = add_to_trace(types, type, unwritten);
	app->is_exit = type->phase == PHASE_EXIT;
	for (size_t i = 0; i < type->field_count; i++)
		add_step(app, &type->fields[i], unwritten >> i & 1);
	app->only_numbers = !unwritten && app->step_count <= 1 &&
			    app->steps[0].kind == COPY_NUMBERS;
	app->size = app->only_numbers ? app->steps[0].size : 0;
	app->is_function_entry = app->only_numbers && function_event_phase(type) == PHASE_ENTRY;
	app->is_plain = !app->is_function_entry && app->id <= UINT16_MAX;
	app->declared = *type;
	*type = (struct event_type){ 0 };
	return app;
}

static void warn_of_refusal(struct app_types *types, const struct declaration *declaration)
{
	enum { REFUSALS_MAX = 50 };
	types->recording->has_gaps = true;
	if (types->refusals++ < REFUSALS_MAX)
		types->recording->warn(error_new(
			"'%.*s:%.*s' is skipped, since %.200s", (int)declaration->provider.length,
			declaration->provider.text, (int)declaration->name.length,
			declaration->name.text, declaration->fields));
}

static struct app_type *parse_entry(struct app_types *types, struct cursor *body, uint32_t phase)
{
	const char *text = cursor_string(body);
	struct declaration declaration;
	if (!text || !declaration_parse(text, &declaration) || declaration.level == LEVEL_ANY ||
	    phase > PHASE_COMPLETE || declaration.is_span != (phase != PHASE_INSTANT))
		return NULL;
	if (declaration.is_refused) {
		warn_of_refusal(types, &declaration);
		return NULL;
	}
	scoped(event_type_destroy) struct event_type type;
	event_type_init(&type, &declaration, phase);
	for (size_t i = 0; i < type.field_count; i++)
		if (type.fields[i].type.style == STYLE_ENUM)
			read_labels(body, &type.fields[i]);
	return body->failed ? NULL : app_type_create(types, &type, declaration.unwritten);
}

const struct app_type *app_types_load(struct app_types *types, uint32_t slot)
{
	// Pairs with the compare-and-swap in registry_enter(): the entry is whole.
	uint32_t value = load_acquire(&types->registry->slots[slot]);
	const volatile struct registry_entry *entry = registry_entry_at(types->registry, value, 0);
	if (!entry || types->refused[slot])
		return NULL;
	// Honest entries do not overlap, so together they are no larger than the registry.
	uint32_t size = entry->body_size;
	if (!registry_entry_at(types->registry, value, size) ||
	    types->bytes_read + size > REGISTRY_DATA_SIZE)
		return NULL;
	types->bytes_read += size;

	scoped_free char *copy = memcpy(xcalloc(size, 1), (const char *)entry->body, size);
	struct cursor body = cursor_over(copy, size);
	types->known[slot] = parse_entry(types, &body, entry->phase);
	types->refused[slot] = !types->known[slot];
	return types->known[slot];
}

void app_types_load_all(struct app_types *types)
{
	for (uint32_t slot = RECORD_FIRST_EVENT; slot < REGISTRY_SLOTS; slot++)
		app_types_get(types, slot);
	ctf_writer_flush_metadata(types->writer);
}

void app_types_destroy(struct app_types *types)
{
	for (size_t slot = 0; slot < REGISTRY_SLOTS; slot++) {
		if (types->known[slot])
			event_type_destroy(&types->known[slot]->declared);
		free(types->known[slot]);
	}
}
