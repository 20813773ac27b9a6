/* Formats the value of one field, as text for people or as JSON. */
#pragma once

#include "event/type.h"

/* Does the work of value_print() for any type, without its inline path for decimal integers. */
void value_print_any(struct text *out, const struct field *field, const struct field_value *value,
		     bool json);

/* Appends `value`, which is of the type of `field`. Strings are quoted and escaped. */
static inline void value_print(struct text *out, const struct field *field,
			       const struct field_value *value, bool json)
{
	if (field->type.shape != SHAPE_NUMBER || field->type.style != STYLE_DECIMAL)
		value_print_any(out, field, value, json);
	else if (field->type.is_signed)
		text_signed(out, (int64_t)value->number);
	else
		text_unsigned(out, value->number, 0);
}
