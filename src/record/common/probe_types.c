#include "record/common/probe_types.h"

#include "base/cursor.h"
#include "bpf/field_fetch.h"

struct stored_event {
	uint32_t field_count, recorded_count;
	int32_t duration_index;
	uint8_t phase, has_code_addresses, exit_always_recorded, spare;
};

/* The field's name follows, and then each label's two values and name. */
struct stored_field {
	struct field_type type;
	uint32_t argument, length, label_count;
};

static void put_string(struct text *out, const char *string)
{
	text_add(out, string, strlen(string) + 1);
}

void probe_types_put_fields(struct text *out, const struct kernel_event *event)
{
	const struct event_type *type = &event->type;
	struct stored_event stored = { type->field_count,
				       kernel_event_recorded_count(event),
				       -1,
				       type->phase,
				       type->field_count && event->field_fetches->is_code_address,
				       event->exit_always_recorded,
				       0 };
	for (size_t i = 0; i < type->field_count; i++)
		if (event->field_fetches[i].storage == STORE_ENTRY_TIME)
			stored.duration_index = (int32_t)i;
	text_add(out, &stored, sizeof(stored));
	for (const struct field *field = type->fields; field < type->fields + type->field_count;
	     field++) {
		struct stored_field head = { field->type, field->argument, field->length,
					     field->label_count };
		text_add(out, &head, sizeof(head));
		put_string(out, field->name);
		for (size_t i = 0; i < field->label_count; i++) {
			text_add(out, &field->labels[i].low, sizeof(int64_t));
			text_add(out, &field->labels[i].high, sizeof(int64_t));
			put_string(out, field->labels[i].name);
		}
	}
}

static struct cursor cursor_at(const struct probe_table *table, uint64_t offset)
{
	struct cursor cursor = cursor_over(table, table->size);
	cursor_take(&cursor, offset);
	return cursor;
}

static char *take_string(struct cursor *from)
{
	const char *string = cursor_string(from);
	return xstrdup(string ? string : "");
}

static void read_event(struct cursor *from, struct probe_type *ret)
{
	struct stored_event stored;
	cursor_copy(from, &stored, sizeof(stored));
	*ret = (struct probe_type){ { .phase = stored.phase, .level = LEVEL_DEFAULT },
				    stored.recorded_count,
				    stored.duration_index,
				    stored.has_code_addresses,
				    stored.exit_always_recorded };
	for (size_t i = 0; i < stored.field_count && !from->failed; i++) {
		struct stored_field head;
		cursor_copy(from, &head, sizeof(head));
		struct field *field = array_push(ret->type.fields, ret->type.field_count);
		*field = (struct field){ take_string(from), head.type, head.argument,
					 .length = head.length };
		while (field->label_count < head.label_count && !from->failed) {
			struct enum_label *added = array_push(field->labels, field->label_count);
			added->low = (int64_t)cursor_u64(from);
			added->high = (int64_t)cursor_u64(from);
			added->name = take_string(from);
		}
	}
}

bool probe_types_read(const struct probe_table *table, uint32_t event_number,
		      struct probe_type *ret)
{
	*ret = (struct probe_type){ 0 };
	uint32_t site = event_number >> 2, phase = event_number & 3;
	if (site >= table->site_types.count)
		return false;
	struct site_types places;
	struct cursor from =
		cursor_at(table, table->site_types.at + (uint64_t)site * sizeof(places));
	cursor_copy(&from, &places, sizeof(places));
	if (!places.names)
		return false;
	struct cursor names = cursor_at(table, places.names),
		      fields = cursor_at(table, places.fields);
	const char *selectors = cursor_string(&names), *name = NULL;
	for (uint32_t i = 0; i <= phase; i++) {
		event_type_destroy(&ret->type);
		read_event(&fields, ret);
		name = cursor_string(&names);
	}
	if (!name || !*name || fields.failed || ret->type.field_count > TABLE_FIELDS_MAX ||
	    ret->recorded_count > ret->type.field_count)
		return false;
	ret->type.name = xstrdup(name);
	ret->type.selectors = xstrdup(selectors);
	return true;
}

char *probe_types_site_name(const struct probe_table *table, uint32_t site)
{
	char *name = NULL;
	for (int phase = PHASE_INSTANT;
	     phase <= PHASE_EXIT && !name && site < table->site_types.count; phase++) {
		struct probe_type probe;
		if (probe_types_read(table, probe_event_number(site, phase), &probe))
			name = event_type_phase_name(&probe.type, PHASE_INSTANT);
		event_type_destroy(&probe.type);
	}
	return name;
}
