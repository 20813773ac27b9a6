#include "record/user/app_types.h"

#include <stdlib.h>

#include "base/cursor.h"
#include "event/lttng_helper_events.h"
#include "record/common/probe_types.h"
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

static void add_step(struct app_type *app, const struct field *field, bool is_unwritten,
		     bool is_duration)
{
	struct copy_step step = { is_duration ? COPY_DURATION : COPY_NUMBERS, is_unwritten,
				  field->type.size, field->type.size };
	if (field->type.shape == SHAPE_STRING || field->type.shape == SHAPE_MISSING)
		step = (struct copy_step){ COPY_STRING, is_unwritten, 1, 0 };
	else if (field->type.shape != SHAPE_NUMBER)
		step = (struct copy_step){ COPY_ARRAY, is_unwritten, field->type.size, 0 };
	if (step.kind >= COPY_STRING)
		step.size = field->length * step.element_size;
	struct copy_step *last = app->step_count ? &app->steps[app->step_count - 1] : NULL;
	if (last && last->kind == COPY_NUMBERS && step.kind == COPY_NUMBERS &&
	    last->is_unwritten == is_unwritten)
		last->size += step.size;
	else
		app->steps[app->step_count++] = step;
}

/*
 * Takes over `type`, of which records have the first `count` fields. The one at `duration_index`
 * holds the time of the entry, unless that is -1.
 */
static struct app_type *app_type_create(struct app_types *types, struct event_type *type,
					size_t count, uint64_t unwritten, ptrdiff_t duration_index)
{
	struct app_type *app = xcalloc(1, sizeof(*app) + count * sizeof(*app->steps));
	// Unwritten fields are left out only of a plain recorded event. Captures and keys may need
	// them.
	if (types->recording->rules->mode == RECORDER_NOTIFIES || types->is_counting || type->phase)
		unwritten = 0;
	struct event_type recorded = *type;
	recorded.field_count = count;
	app->id = add_to_trace(types, &recorded, unwritten);
	app->only_numbers = !unwritten;
	for (size_t i = 0; i < count; i++) {
		add_step(app, &type->fields[i], unwritten >> i & 1, (ptrdiff_t)i == duration_index);
		app->duration_at = (ptrdiff_t)i == duration_index ? app->size : app->duration_at;
		app->only_numbers &= type->fields[i].type.shape == SHAPE_NUMBER;
		app->size += type->fields[i].type.size;
	}
	app->size = app->only_numbers ? app->size : 0;
	app->is_function_entry = app->only_numbers && !type->selectors &&
				 function_event_phase(type) == PHASE_ENTRY;
	app->is_plain = !app->is_function_entry && app->id <= UINT16_MAX;
	app->declared = *type;
	*type = (struct event_type){ 0 };
	return app;
}

static void app_type_destroy(void *argument)
{
	struct app_type *app = argument;
	if (app)
		event_type_destroy(&app->declared);
	free(app);
}

static struct app_type *create_probe_type(struct app_types *types, uint32_t number, uint64_t unread)
{
	const struct probe_table *table = types->recording->probe_table;
	struct probe_type probe = { 0 };
	struct app_type *app = NULL;
	// An unreadable field becomes a string, which an address or a duration never is.
	if (table && probe_types_read(table, number, &probe) &&
	    !(probe.recorded_count < 64 && unread >> probe.recorded_count) &&
	    !(probe.has_code_addresses && unread % (1 << SHARED_FIELDS)) &&
	    !(probe.duration_index >= 0 && unread >> probe.duration_index & 1)) {
		for (size_t i = 0; i < probe.recorded_count; i++)
			if (unread >> i & 1)
				probe.type.fields[i].type.shape = SHAPE_MISSING;
		app = app_type_create(types, &probe.type, probe.recorded_count, 0,
				      probe.duration_index);
		app->is_probed_call = probe.has_code_addresses;
		app->has_unread = unread;
		app->is_plain &= !unread && (app->only_numbers || !app->is_probed_call);
	}
	event_type_destroy(&probe.type);
	// The exit's type is declared too, so that a reader knows that an entry without an exit
	// never returned.
	if (app && probe.exit_always_recorded && !types->is_counting)
		app_types_get_probe(types, number + 1, 0);
	return app;
}

const struct app_type *app_types_load_probe(struct app_types *types, uint32_t number,
					    uint64_t unread)
{
	enum { UNREAD_TYPES_MAX = 1 << 18 };
	const struct probe_table *table = types->recording->probe_table;
	if (table && !types->probes) {
		types->probe_count = probe_event_number(table->site_types.count, 0);
		types->probes = xcalloc(types->probe_count, sizeof(struct app_type *));
	}
	if (number >= types->probe_count)
		return NULL;
	if (!unread)
		return types->probes[number] = create_probe_type(types, number, 0);
	struct string_key key = { &unread, sizeof(unread), number };
	struct app_type *app = string_map_get(&types->unread_probes, key);
	if (!app && string_map_count(&types->unread_probes) < UNREAD_TYPES_MAX &&
	    (app = create_probe_type(types, number, unread)))
		string_map_put(&types->unread_probes, key, app);
	return app;
}

/* `rest` is what follows PROBE_DECLARATION in a declaration. */
static struct app_type *parse_probe_entry(struct app_types *types, const char *rest)
{
	if (*rest == '.' && types->is_counting)
		return create_probe_type(types, strtoul(rest + 1, NULL, 10), 0);
	if (*rest || types->is_counting)
		return NULL;
	struct app_type *app = xcalloc(1, sizeof(*app));
	app->is_probe = true;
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
	if (text && text_has_prefix(text, PROBE_DECLARATION))
		return parse_probe_entry(types, text + strlen(PROBE_DECLARATION));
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
	return body->failed ? NULL :
			      app_type_create(types, &type, type.field_count, declaration.unwritten,
					      phase == PHASE_EXIT ? 1 : -1);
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
	for (size_t slot = 0; slot < REGISTRY_SLOTS; slot++)
		app_type_destroy(types->known[slot]);
	for (size_t i = 0; i < types->probe_count; i++)
		app_type_destroy(types->probes[i]);
	free(types->probes);
	string_map_destroy(&types->unread_probes, app_type_destroy);
}
