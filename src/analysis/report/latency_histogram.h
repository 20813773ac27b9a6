/*
 * A histogram of durations, from which the report takes percentiles. The durations in one bin
 * differ by less than 1%, and the memory does not grow with the number of durations.
 */
#pragma once

#include "base/memory.h"

#include <stdint.h>

/*
 * Bins come in octaves of LATENCY_BINS each. Octave 0 has a bin for each duration below
 * LATENCY_BINS. Each later octave covers the durations from one power of two up to the next.
 */
enum { LATENCY_BITS = 7, LATENCY_BINS = 1 << LATENCY_BITS, LATENCY_OCTAVES = 65 - LATENCY_BITS };

struct latency_bin {
	uint64_t count;
	uint64_t longest; /* the longest duration in the bin */
};

/* A zeroed histogram is empty. An octave is allocated when it gets its first duration. */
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

/*
 * Returns the next bin that is not empty, from the shortest durations up, or NULL after the last.
 * `*at` keeps the position, and must be 0 for the first call.
 */
const struct latency_bin *latency_histogram_next(const struct latency_histogram *histogram,
						 size_t *at);
/*
 * Returns a duration that occurred, with at least `per_mille` thousandths of the durations at or
 * below it. It is less than 1% above the exact percentile. `count` is the number of durations in
 * the histogram.
 */
uint64_t latency_histogram_percentile(const struct latency_histogram *histogram, uint64_t count,
				      unsigned per_mille);
