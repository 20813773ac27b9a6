/*
 * Prints the arguments and results of system calls as their man pages name them, such as
 * "O_RDONLY|O_CLOEXEC" or "-2 (ENOENT)".
 */
#pragma once

#include "event/type.h"

/* How one field of a system call's event is printed. */
struct syscall_style {
	enum { NOT_NAMED, NAMED_RESULT, NAMED_ADDRESS, NAMED_SIGNAL, NAMED_BITS, NAMED_MODE } kind;
	const struct named_bits *names; /* the flags or constants, for NAMED_BITS */
};

/*
 * Returns the style for a field of `type`. It is NOT_NAMED if the field is to be printed as usual.
 */
struct syscall_style syscall_style_of(const struct event_type *type, const struct field *field);
/*
 * Appends `number` in `style`. Returns false, and appends nothing, if the style has no form for
 * that number, as for an unknown signal. The caller then prints the number as usual.
 */
bool syscall_value_print(struct text *out, struct syscall_style style, uint64_t number);
/*
 * Returns the name of the error in a system call's result, such as "ENOENT" for -2, or else NULL.
 */
const char *syscall_error_name(int64_t result);
