/* The numbers of system calls, by the names that their manuals give them. */
#pragma once

#include "event/type.h"

/* False, with nothing written, if it is no field of a call or has no names. */
bool syscall_value_print(struct text *out, const struct event_type *type, const struct field *field,
			 const struct value *value);
