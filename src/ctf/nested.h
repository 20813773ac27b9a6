/*
 * Variants, and arrays of anything but whole numbers and strings, which some of LTTng's events
 * have. Each becomes one string, such as "[{fd=3,events=1},{fd=4,events=0}]".
 */
#pragma once

#include "ctf/layout.h"

/* As layout_read_rest(), for one step. The steps before it have their values. */
uint64_t nested_read(const struct layout *layout, const struct step *step,
		     const struct bit_cursor *cursor, uint64_t at, struct value *values);
