/* Reads integers of any width, alignment and byte order from a packet. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Reads fetch whole words, so this many bytes past the end of the data must be readable. */
enum { LAYOUT_OVERREAD = 16 };

/* A position in a packet. `at` and `end` count bits from `data`. */
struct bit_cursor {
	char *data;
	uint64_t at;
	uint64_t end;
	/*
	 * The state for reading nested fields, such as variants (see nested_fields.h). It may be
	 * NULL if no layout that is read has such fields.
	 */
	struct nested_state *nested;
};

/* Rounds a position up to a multiple of `align`, which is a power of two. */
static inline uint64_t bits_align(uint64_t at, uint64_t align)
{
	return (at + align - 1) & -align;
}

/* Returns the integer of 1 to 64 bits that begins at bit `at` of `data`, widened to 64 bits. */
static inline uint64_t bits_read(const char *data, uint64_t at, unsigned bits, bool big_endian,
				 bool is_signed)
{
	// Any 64 bits lie within two words. They are gathered at the top, and then shifted down.
	uint64_t words[2];
	memcpy(words, data + at / 8, sizeof(words));
	unsigned skew = at % 8;
	unsigned spare = 64 - bits;
	uint64_t top;
	if (big_endian)
		top = __builtin_bswap64(words[0]) << skew |
		      (skew ? __builtin_bswap64(words[1]) >> (64 - skew) : 0);
	else
		top = (words[0] >> skew | (skew ? words[1] << (64 - skew) : 0)) << spare;
	return is_signed ? (uint64_t)((int64_t)top >> spare) : top >> spare;
}

/*
 * Returns the new value of a counter of which only the `bits` lowest bits are stored, in `low`. The
 * counter must have wrapped at most once since it was `previous`.
 */
static inline uint64_t counter_extend(uint64_t previous, uint64_t low, unsigned bits)
{
	return previous + ((low - previous) & UINT64_MAX >> (64 - bits));
}
