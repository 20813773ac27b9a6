/*
 * The counts, sums and histogram bins of a recorder that counts events, as `weft stat` does.
 * Applications and the kernel use the same cells and the same bins.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	COUNT_KEYS_MAX = 8,   /* the most values by which events can be grouped */
	COUNT_TEXT_MAX = 256, /* the most bytes of text in one of those values */
	COUNT_ROWS_DEFAULT = 10000,
	COUNT_ROWS_MAX = 1000000,
};

/*
 * A formula is an expression that a counting recorder evaluates on each event. The formulas at the
 * first COUNT_KEYS_MAX indexes are the keys (--by), and then come those of --sum and --hist.
 */
enum { FORMULA_SUM = COUNT_KEYS_MAX, FORMULA_HIST, COUNT_FORMULAS };

/*
 * The totals on one CPU for one row, which is the events of one type that have equal keys. If
 * nothing is summed, a cell consists of `count` alone.
 */
struct count_cell {
	uint64_t count;
	uint64_t sum; /* the sum of integers, which may wrap */
	/*
	 * The sum of the integers in units of 2^32, each rounded to the nearest unit. A reader uses
	 * this estimate to tell how often `sum` has wrapped.
	 */
	uint64_t sum_high;
	double real_sum; /* the sum of floats */
};

/*
 * A histogram of integers has a bin for each number below 16, and then eight bins for each power of
 * two. A histogram of floats has eight bins for each power of two from 2^-64 to 2^63. Negative
 * numbers have a mirror image of those bins, numbered from BIN_NEGATIVE.
 */
enum { BIN_BITS = 11, BIN_NEGATIVE = 1024, INTEGER_BINS = 496, BIN_REAL_FIRST = (1023 - 64) * 8 };

/*
 * Returns the bin of the double that has these `bits`, or -1 if the double is too large or NaN. The
 * first bin reaches down to 0.
 */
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

/* Returns the least integer in a bin or, with `is_end`, the integer after its greatest. */
static inline __int128 bin_bound(unsigned bin, bool is_end)
{
	bool is_negative = bin >= BIN_NEGATIVE;
	unsigned index = bin % BIN_NEGATIVE + (is_end != is_negative);
	index = index < INTEGER_BINS ? index : INTEGER_BINS;
	__int128 bound = index < 16 ? index : (__int128)(8 + index % 8) << (index / 8 - 1);
	return is_negative ? -bound : bound;
}

/* Returns how many bins a table of `max_rows` rows has room for, in all its rows together. */
static inline uint32_t bin_limit(uint32_t max_rows)
{
	return max_rows < 8192 ? 32768 : 4 * max_rows;
}
