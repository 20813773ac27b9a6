/* Counts from all sources and CPUs, added up into rows. */
#pragma once

#include "base/string_map.h"
#include "rule/count_sample.h"

enum grouping { GROUP_NONE, GROUP_CPU, GROUP_CORE, GROUP_SOCKET };

/* What does not apply is -1. */
struct cpu_group {
	int socket, core, cpu;
};

enum number_kind { NUMBER_NONE, NUMBER_WHOLE, NUMBER_REAL };

struct count_row {
	char *name;
	const char *identity;
	struct cpu_group group;
	bool has_keys;
	bool is_counter; /* of perf's, and no event */
	char *keys[COUNT_KEYS_MAX];
	char *json_keys[COUNT_KEYS_MAX];
	uint64_t count;
	double sum_of_squares; /* of the counts of runs */
	enum number_kind sum_kind;
	enum number_kind bin_kind;
	__int128 sum;
	double real_sum;
	struct map bins; /* counts */
};

struct counts {
	struct count_visitor visitor;
	const struct counting *counting;
	enum grouping grouping;
	struct map groups; /* by CPU */
	struct string_map by_identity;
	struct map rows;
	unsigned runs;
};

void counts_init(struct counts *counts, const struct counting *counting, enum grouping grouping);
void counts_destroy(struct counts *counts);

void counts_add_counter(struct counts *counts, const char *name, uint32_t cpu, uint64_t count);

/* Adds another run's, or takes an earlier reading's away. */
void counts_add_run(struct counts *counts, const struct counts *run);
void counts_subtract(struct counts *counts, const struct counts *earlier);

/* In the order to show them, for the caller to free. A name with nothing counted has one row. */
const struct count_row **counts_list(const struct counts *counts, size_t *ret_count);

/* The middle of the bin that has this share of the values at or below it. */
double count_row_percentile(const struct count_row *row, double share);
double count_row_bin_bound(const struct count_row *row, unsigned bin, bool is_end);

/* Steps through all bins in the order of their values. */
static inline unsigned bin_in_order(unsigned nth)
{
	return nth < BIN_NEGATIVE ? 2 * BIN_NEGATIVE - 1 - nth : nth - BIN_NEGATIVE;
}

static inline uint64_t count_row_bin_count(const struct count_row *row, unsigned bin)
{
	return (uintptr_t)map_get(&row->bins, bin);
}

static inline bool count_row_sum_overflows(const struct count_row *row)
{
	return row->sum < INT64_MIN || row->sum > (__int128)UINT64_MAX;
}
