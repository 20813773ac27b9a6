#include "analysis/report/latency_histogram.h"

#include <stdlib.h>

void latencies_destroy(struct latencies *latencies)
{
	for (size_t i = 0; i < LATENCY_OCTAVES; i++)
		free(latencies->octaves[i]);
}

const struct latency_bin *latencies_next(const struct latencies *latencies, size_t *at)
{
	while (*at < (size_t)LATENCY_OCTAVES * LATENCY_BINS) {
		const struct latency_bin *octave = latencies->octaves[*at / LATENCY_BINS];
		const struct latency_bin *bin = octave ? &octave[*at % LATENCY_BINS] : NULL;
		*at += octave ? 1 : LATENCY_BINS;
		if (bin && bin->count)
			return bin;
	}
	return NULL;
}

uint64_t latencies_percentile(const struct latencies *latencies, uint64_t count, unsigned per_mille)
{
	uint64_t rank = (count * per_mille + 999) / 1000, below = 0;
	size_t at = 0;
	for (const struct latency_bin *bin; (bin = latencies_next(latencies, &at));)
		if ((below += bin->count) >= rank)
			return bin->longest;
	return 0;
}
