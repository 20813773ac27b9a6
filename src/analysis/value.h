/* A field's value as text, for people or as JSON. */
#pragma once

#include "event/type.h"

void value_print(struct text *out, const struct field *field, const struct value *value, bool json);
