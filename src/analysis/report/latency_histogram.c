#include "analysis/report/latency_histogram.h"

#include <stdlib.h>

void latency_histogram_destroy(struct latency_histogram *histogram)
{
	for (size_t i = 0; i < LATENCY_OCTAVES; i++)
		free(histogram->octaves[i]);
}

const struct latency_bin *latency_histogram_next(const struct latency_histogram *histogram,
						 size_t *at)
{
	while (*at < (size_t)LATENCY_OCTAVES * LATENCY_BINS) {
		const struct latency_bin *octave = histogram->octaves[*at / LATENCY_BINS];
		const struct latency_bin *bin = octave ? &octave[*at % LATENCY_BINS] : NULL;
		*at += octave ? 1 : LATENCY_BINS;
		if (bin && bin->count)
			return bin;
	}
	return NULL;
}

uint64_t latency_histogram_percentile(const struct latency_histogram *histogram, uint64_t count,
				      unsigned per_mille)
{
	uint64_t rank = (count * per_mille + 999) / 1000, below = 0;
	size_t at = 0;
	for (const struct latency_bin *bin; (bin = latency_histogram_next(histogram, &at));)
		if ((below += bin->count) >= rank)
			return bin->longest;
	return 0;
}
