/* Parses fetches. */
#pragma once

#include "probe/fetches.h"

/*
 * "[NAME=]FETCH[:TYPE]". Without NAME, the field has none unless it is a member. The field must be
 * destroyed after a failure too. An error that would be one for any function is of usage.
 */
struct error *fetch_parse(const struct fetch_place *place, const char *text, struct field *field,
			  struct field_fetch *ret);
