/*
 * Parses a fetch: an expression, in --fetch or in a probe definition, for a value to record. The
 * syntax is that of the kernel's probe definitions, such as "+8($arg1):u32", extended with the
 * names of parameters and members, such as "file->f_flags".
 */
#pragma once

#include "probe/fetches.h"

/*
 * Parses "[NAME=]FETCH[:TYPE]" into a field and its fetch. Without NAME, the field is named after
 * the last parameter or member in FETCH, or has no name if FETCH names none. The caller destroys
 * `field` after a failure too. A mistake that does not depend on the probed function is a usage
 * error.
 */
struct error *fetch_parse(const struct fetch_place *place, const char *text, struct field *field,
			  struct field_fetch *ret);
