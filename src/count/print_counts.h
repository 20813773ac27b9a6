/* Counts as a table, or as a line of JSON for each row. Of several runs, they are the means. */
#pragma once

#include "count/counts.h"

void counts_print(struct text *out, const struct counts *counts);

/* The CLOCK_MONOTONIC times between which `weft stat -I` has counted. */
struct count_interval {
	uint64_t begin;
	uint64_t end;
};

/* `interval` is NULL for the counts of a whole run. */
void counts_print_json(struct text *out, const struct counts *counts,
		       const struct count_interval *interval);
