/*
 * Reads the fields that a layout's own steps cannot, by walking their types.
 *
 *  - An array of numbers or strings keeps its shape, whatever the size and alignment of its
 *    elements, and wherever its length is.
 *  - A variant, any other array, and a number that fits no word each become one string, such as
 *    "[{fd=3,events=1},{fd=4,events=0}]". Text inside it is quoted unless it is a plain word.
 */
#pragma once

#include "ctf/read/layout.h"

/* As layout_read_rest(), for one step. The steps before it have their values. */
uint64_t nested_read(const struct layout *layout, const struct layout_step *step,
		     const struct bit_cursor *cursor, uint64_t at, struct value *values);

struct event_header {
	uint64_t id;
	uint64_t clock;
	uint64_t end; /* its place */
};

/* Returns the next value of a counter of which only the low bits are stored. It wrapped at most
 * once. */
static inline uint64_t counter_extend(uint64_t previous, uint64_t low, unsigned bits)
{
	return previous + ((low - previous) & UINT64_MAX >> (64 - bits));
}

/*
 * Reads an event header of any form, from `header->end` on. Each integer in it that is named "id"
 * sets the id, and each that is mapped to a clock or named "timestamp" moves the clock.
 */
void nested_read_header(const struct layout *layout, const struct tsdl_type *type,
			const struct bit_cursor *cursor, struct event_header *header);
