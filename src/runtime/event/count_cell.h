/* What counting keeps for each row on each CPU, in applications and in the kernel alike. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	COUNT_KEYS_MAX = 8,
	COUNT_TEXT_MAX = 256, /* of a key */
	COUNT_ROWS_DEFAULT = 10000,
	COUNT_ROWS_MAX = 1000000,
};

/* The formulas of a count are its keys, and then these. */
enum { FORMULA_SUM = COUNT_KEYS_MAX, FORMULA_HIST, COUNT_FORMULAS };

/* Without a sum, it is only the count. */
struct count_cell {
	uint64_t count;
	uint64_t sum;	   /* which wraps */
	uint64_t sum_high; /* of each value >> 32, rounded; it tells how often sum has wrapped */
	double real_sum;
};

/*
 * A histogram has a bin for each number below 16, and then eight for each power of two. Those of
 * negative numbers mirror them. Floats have eight for each power of two from 2^-64 to 2^63.
 */
enum { BIN_BITS = 11, BIN_NEGATIVE = 1024, INTEGER_BINS = 496, BIN_REAL_FIRST = (1023 - 64) * 8 };

/* Of a double's bits. The first bin reaches down to 0. -1 if it is too large, or no number. */
static inline int bin_of_real(uint64_t bits)
{
	int bin = (int)(bits << 1 >> 50) - BIN_REAL_FIRST;
	return bin >= BIN_NEGATIVE ?
		       -1 :
		       (bin < 0 ? 0 : bin) + (bits >> 63 && bits << 1 ? BIN_NEGATIVE : 0);
}

static inline unsigned bin_of_integer(uint64_t value, bool is_signed)
{
	bool is_negative = is_signed && (int64_t)value < 0;
	value = is_negative ? ~value : value;
	unsigned shift = value < 16 ? 0 : 60 - __builtin_clzll(value);
	return 8 * shift + (value >> shift) + (is_negative ? BIN_NEGATIVE : 0);
}

/* Its least number or, with is_end, the one after its greatest. */
static inline __int128 bin_bound(unsigned bin, bool is_end)
{
	bool is_negative = bin >= BIN_NEGATIVE;
	unsigned index = bin % BIN_NEGATIVE + (is_end != is_negative);
	index = index < INTEGER_BINS ? index : INTEGER_BINS;
	__int128 bound = index < 16 ? index : (__int128)(8 + index % 8) << (index / 8 - 1);
	return is_negative ? -bound : bound;
}

/* How many bins there is room for, in all rows together. */
static inline uint32_t bin_limit(uint32_t max_rows)
{
	return max_rows < 8192 ? 32768 : 4 * max_rows;
}
