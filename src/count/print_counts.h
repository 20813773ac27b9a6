/* Prints the counts of `weft stat`. If they cover several runs, the means are printed. */
#pragma once

#include "count/counts.h"

/* Appends the counts as a table, with a histogram below each row that has one. */
void counts_print(struct text *out, const struct counts *counts);

/* The CLOCK_MONOTONIC times between which `weft stat -I` has counted. */
struct count_interval {
	uint64_t begin;
	uint64_t end;
};

/* Appends a line of JSON for each row. `interval` is NULL for the counts of a whole run. */
void counts_print_json(struct text *out, const struct counts *counts,
		       const struct count_interval *interval);
