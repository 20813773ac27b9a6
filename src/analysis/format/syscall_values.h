/* The numbers of system calls, by the names that their manuals give them. */
#pragma once

#include "event/type.h"

struct syscall_style {
	enum { NOT_NAMED, NAMED_RESULT, NAMED_ADDRESS, NAMED_SIGNAL, NAMED_BITS, NAMED_MODE } kind;
	const struct named_bits *names;
};

struct syscall_style syscall_style_of(const struct event_type *type, const struct field *field);
/* False, with nothing written, if the number has no name. */
bool syscall_value_print(struct text *out, struct syscall_style style, uint64_t number);
/* Of what a failed call returned, or NULL. */
const char *syscall_error_name(int64_t result);
