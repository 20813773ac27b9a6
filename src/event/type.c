#include "event/type.h"

#include <stdlib.h>

#include "event/loss.h"

void field_copy(struct field *into, const struct field *from)
{
	*into = (struct field){ .name = xstrdup(from->name),
				.type = from->type,
				.argument = from->argument,
				.length = from->length };
	for (const struct enum_label *label = from->labels; into->label_count < from->label_count;
	     label++)
		*array_push(into->labels, into->label_count) =
			(struct enum_label){ xstrdup(label->name), label->low, label->high };
}

void field_destroy(struct field *field)
{
	for (size_t i = 0; i < field->label_count; i++)
		free(field->labels[i].name);
	free(field->labels);
	free(field->name);
}

const char *field_label(const struct field *field, uint64_t value)
{
	for (size_t i = 0; i < field->label_count; i++) {
		const struct enum_label *label = &field->labels[i];
		// Comparing distances from the low end works for both signed and unsigned fields.
		if (value - (uint64_t)label->low <= (uint64_t)label->high - (uint64_t)label->low)
			return label->name;
	}
	return NULL;
}

void field_type_describe(struct text *out, struct field_type type)
{
	static const char *const names[] = {
		[SHAPE_STRING] = "string",    [SHAPE_TEXT] = "text",	   [SHAPE_BYTES] = "bytes",
		[SHAPE_STRINGS] = "string[]", [SHAPE_MISSING] = "missing",
	};
	text_puts(out, type.style == STYLE_ENUM ? "enum" :
		       names[type.shape]	? names[type.shape] :
						  declaration_number_name(type));
	if (type.shape == SHAPE_ARRAY)
		text_puts(out, "[]");
}

uint64_t value_element(const struct field_value *array, struct field_type type, size_t index)
{
	uint64_t number = 0;
	memcpy(&number, array->data + index * type.size, type.size);
	return number_widen(number, type.size, type.is_signed && type.style != STYLE_FLOAT);
}

double value_float(uint64_t bits, struct field_type type)
{
	union {
		uint64_t bits;
		float narrow;
		double wide;
	} number = { bits };
	return type.size == sizeof(float) ? number.narrow : number.wide;
}

static void add_field(struct event_type *type, char *name, struct field_type field_type)
{
	*array_push(type->fields, type->field_count) =
		(struct field){ .name = name, .type = field_type };
}

void event_type_init(struct event_type *type, const struct declaration *declaration,
		     enum phase phase)
{
	*type = (struct event_type){
		.name = xasprintf("%.*s:%.*s%s", (int)declaration->provider.length,
				  declaration->provider.text, (int)declaration->name.length,
				  declaration->name.text, phase_suffix(phase)),
		.phase = phase,
		.level = declaration->level,
	};
	if (strcmp(type->name, LOSS_EVENT) == 0) {
		free(type->name);
		type->name = xstrdup(LOSS_EVENT "_");
	}
	const struct field_type u64 = TYPE_U64, i64 = TYPE_I64;
	if (phase != PHASE_INSTANT)
		add_field(type, xstrdup("span_id"), u64);
	if (phase >= PHASE_EXIT) {
		add_field(type, xstrdup("duration"), u64);
		add_field(type, xstrdup("ret"), i64);
	}
	if (phase == PHASE_EXIT)
		return;
	const char *fields = declaration->fields;
	for (unsigned i = 0; i < declaration->field_count; i++) {
		struct substring name = declaration_next_field(&fields);
		add_field(type, xstrndup(name.text, name.length), declaration->types[i]);
		struct field *field = &type->fields[type->field_count - 1];
		// Fixed-length text is stored as a string, without its padding.
		if (declaration->lengths[i] && field->type.shape == SHAPE_TEXT)
			field->type.shape = SHAPE_STRING;
		else
			field->length = declaration->lengths[i];
	}
}

void event_type_destroy(struct event_type *type)
{
	for (size_t i = 0; i < type->field_count; i++)
		field_destroy(&type->fields[i]);
	free(type->fields);
	free(type->name);
	free(type->selectors);
}

struct event_name event_type_name(const struct event_type *type)
{
	size_t length = strlen(type->name) - strlen(phase_suffix(type->phase));
	return (struct event_name){ .name = { type->name, length }, .phase = type->phase };
}

bool event_types_have_unwritten(const struct event_type *const *types, size_t count)
{
	while (count && !types[count - 1]->has_unwritten)
		count--;
	return count;
}

void event_type_add_field(struct event_type *type, const struct field *field)
{
	field_copy(array_push(type->fields, type->field_count), field);
}

char *event_type_phase_name(const struct event_type *type, enum phase phase)
{
	const char *old_suffix = phase_suffix(type->phase);
	scoped_free char *infix = xasprintf("syscall%s_", old_suffix);
	const char *call = type->selectors && text_has_prefix(type->selectors, "syscall:") ?
				   strstr(type->name, infix) :
				   NULL;
	const char *at = call ? call + strlen("syscall") :
				strchr(type->name, '\0') - strlen(old_suffix);
	return xasprintf("%.*s%s%s", (int)(at - type->name), type->name, phase_suffix(phase),
			 at + strlen(old_suffix));
}

size_t event_type_exit_field_count(const struct event_type *type)
{
	if (type->phase < PHASE_EXIT)
		return 0;
	if (!type->selectors)
		return 3; /* span_id, duration and ret */
	for (size_t i = 0; i < type->field_count; i++)
		if (strcmp(type->fields[i].name, "duration") == 0)
			return i + 1;
	return type->field_count;
}
