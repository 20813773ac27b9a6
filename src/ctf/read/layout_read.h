/*
 * Reads the values of a layout from a packet. Strings and arrays are not copied: their values point
 * into the packet, where the elements of a big-endian array are swapped in place.
 *
 * Positions count bits. If the packet ends too soon, or a nested field (see nested_fields.h) cannot
 * be read, the position that a function returns is beyond the cursor's `end`.
 */
#pragma once

#include "ctf/read/nested_fields.h"

/* Reads the steps that follow a layout's fixed ones, from `at`. Returns the position after them. */
uint64_t layout_read_rest(const struct layout *layout, const struct bit_cursor *cursor, uint64_t at,
			  struct field_value *values);

/* Returns the number that a fixed step reads. `data` is where the step's layout begins. */
static inline uint64_t fixed_read(const struct fixed_step *step, const char *data)
{
	uint64_t word;
	memcpy(&word, data + step->offset, sizeof(word));
	return ((word & step->mask) ^ step->sign) - step->sign;
}

/* Reads a layout from `at`, without moving the cursor. Returns the position after the layout. */
static inline uint64_t layout_read_at(const struct layout *layout, const struct bit_cursor *cursor,
				      uint64_t at, struct field_value *restrict values)
{
	at = bits_align(at, layout->align);
	if (at + layout->fixed_bits > cursor->end)
		return cursor->end + 1;
	for (size_t i = 0; i < layout->fixed_count; i++)
		values[i].number = fixed_read(&layout->fixed[i], cursor->data + at / 8);
	return layout_read_rest(layout, cursor, at + layout->fixed_bits, values);
}

/* Reads a layout at the cursor, and moves the cursor past it. Returns false if the read fails. */
static inline bool layout_read(const struct layout *layout, struct bit_cursor *cursor,
			       struct field_value *values)
{
	cursor->at = layout_read_at(layout, cursor, cursor->at, values);
	return cursor->at <= cursor->end;
}
