#include "analysis/common/event_copy.h"

static size_t bytes_of(const struct field *field, const struct field_value *value)
{
	return field->type.shape == SHAPE_NUMBER ? 0 : value->count * field->type.size;
}

/*
 * Returns the bytes that a copy of the values needs. A NUL follows each one's data, as in a trace.
 */
static size_t measure(const struct field *fields, const struct field_value *values, size_t count)
{
	size_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += sizeof(*values) + bytes_of(&fields[i], &values[i]) + 1;
	return size;
}

static char *copy_values(struct field_value *into, char *bytes, const struct field *fields,
			 const struct field_value *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		into[i] = values[i];
		if (fields[i].type.shape == SHAPE_NUMBER)
			continue;
		size_t length = bytes_of(&fields[i], &values[i]);
		if (length)
			memcpy(bytes, values[i].data, length);
		into[i].data = bytes;
		bytes[length] = '\0';
		bytes += length + 1;
	}
	return bytes;
}

const struct event *event_copy(struct text *storage, const struct event *event)
{
	const struct event_type *type = event->type;
	const struct layout *context = event->context;
	size_t size = sizeof(*event) + measure(type->fields, event->values, type->field_count) +
		      measure(context->fields, event->context_values, context->field_count);
	storage->length = 0;
	struct event *copy = (void *)text_reserve(storage, size);
	struct field_value *values = (void *)(copy + 1), *contexts = values + type->field_count;
	char *bytes = (char *)(contexts + context->field_count);
	bytes = copy_values(values, bytes, type->fields, event->values, type->field_count);
	copy_values(contexts, bytes, context->fields, event->context_values, context->field_count);
	*copy = *event;
	copy->values = values;
	copy->context_values = contexts;
	return copy;
}
