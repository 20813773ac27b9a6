/* Durations in bins of under 1%, in memory that does not grow with their number. All zeros is
 * empty. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

/* Octave 0 has a bin for each duration below LATENCY_BINS, and each later one is twice the last. */
enum { LATENCY_BITS = 7, LATENCY_BINS = 1 << LATENCY_BITS, LATENCY_OCTAVES = 65 - LATENCY_BITS };

struct latency_bin {
	uint64_t count;
	uint64_t longest;
};

struct latency_histogram {
	struct latency_bin *octaves[LATENCY_OCTAVES];
};

static inline void latency_histogram_add(struct latency_histogram *histogram, uint64_t duration)
{
	unsigned octave = 64 - LATENCY_BITS - __builtin_clzll(duration | (LATENCY_BINS - 1));
	if (!histogram->octaves[octave])
		histogram->octaves[octave] = xcalloc(LATENCY_BINS, sizeof(struct latency_bin));
	struct latency_bin *bin =
		&histogram->octaves[octave][(duration >> (octave - !!octave)) % LATENCY_BINS];
	bin->count++;
	bin->longest = duration > bin->longest ? duration : bin->longest;
}

void latency_histogram_destroy(struct latency_histogram *histogram);

/* Steps through the bins that have any, from the shortest. Start with at zeroed. NULL at the end.
 */
const struct latency_bin *latency_histogram_next(const struct latency_histogram *histogram,
						 size_t *at);
/* A duration that occurred, with at least so many thousandths of count at or below it. */
uint64_t latency_histogram_percentile(const struct latency_histogram *histogram, uint64_t count,
				      unsigned per_mille);
