/*
 * Adds up the counts of `weft stat`, from all sources and CPUs, into rows. There is a row for each
 * event name, group of CPUs and combination of --by keys.
 */
#pragma once

#include "base/cancellation.h"
#include "base/string_map.h"
#include "rule/count_sample.h"

/* Whether each CPU, core or socket gets rows of its own. */
enum cpu_grouping { GROUP_NONE, GROUP_CPU, GROUP_CORE, GROUP_SOCKET };

/* The CPUs that a row counts for. A member that the grouping does not use is -1. */
struct cpu_group {
	int socket, core, cpu;
};

/*
 * Whether a row's sum or histogram is of integers or of floats. NUMBER_NONE means it has no values.
 */
enum number_kind { NUMBER_NONE, NUMBER_WHOLE, NUMBER_REAL };

/* What all the rows of one event or perf counter share. */
struct count_name {
	const char *text;
	uint64_t total; /* the sum of the rows' counts, which counts_list() sets */
};

/* One bin of a histogram. */
struct count_bin {
	unsigned number;
	uint64_t count;
};

struct count_row {
	struct count_name *name; /* the event or the perf counter */
	const char *identity; /* the row's key in `by_identity`, made of its name, group and keys */
	struct cpu_group group;
	/*
	 * Whether `keys` and `json_keys` are set. They are not without --by, nor in the row that
	 * collects the events whose keys found no room in the table.
	 */
	bool has_keys;
	bool is_counter;	    /* whether the row is a perf counter's, and not an event's */
	char *keys[COUNT_KEYS_MAX]; /* the values of the --by expressions, as text */
	char *json_keys[COUNT_KEYS_MAX]; /* the values of the --by expressions, as JSON */
	uint64_t count;
	/* The sum of the squares of each run's count, for the standard deviation. */
	double sum_of_squares;
	enum number_kind sum_kind;
	enum number_kind bin_kind;
	__int128 sum;		/* the total of the integer values of --sum */
	double real_sum;	/* the total of the floating-point values of --sum */
	struct count_bin *bins; /* the bins that are not empty, in ascending order of values */
	size_t bin_count;
};

struct counts {
	/*
	 * Receives the counts that a recorder reads from its tables, and adds them to the rows. It
	 * must be the first member.
	 */
	struct count_visitor visitor;
	const struct count_spec *counting; /* the expressions of --by, --sum and --hist */
	enum cpu_grouping grouping;
	struct map groups;	       /* each CPU's struct cpu_group, as read from sysfs */
	struct string_map by_identity; /* owns each struct count_row */
	struct string_map names;       /* owns each struct count_name */
	struct text identity;	       /* scratch space for a row's identity */
	struct cancellation *cancellation;
	unsigned runs; /* how many runs counts_add_run() has added */
};

/*
 * Makes `counts` empty. It borrows `counting` and `cancellation`. Once that has been cancelled, all
 * work on the counts returns early, and leaves results that are incomplete.
 */
void counts_init(struct counts *counts, const struct count_spec *counting,
		 enum cpu_grouping grouping, struct cancellation *cancellation);
void counts_destroy(struct counts *counts);

/* Adds `count` to the row of the perf counter `name` for the group that `cpu` is in. */
void counts_add_counter(struct counts *counts, const char *name, uint32_t cpu, uint64_t count);

/* Adds the rows of one run of a repeated command to `counts`, and counts that run. */
void counts_add_run(struct counts *counts, const struct counts *run);
/*
 * Subtracts `earlier`, an earlier reading of the same counts, which leaves what has been counted
 * since then.
 */
void counts_subtract(struct counts *counts, const struct counts *earlier);

/*
 * Returns the rows in the order in which to show them, in an array that the caller frees. Rows with
 * a count of 0 are left out, except that an event which never occurred has one row, and a perf
 * counter keeps all its rows.
 */
const struct count_row **counts_list(const struct counts *counts, size_t *ret_count);

/* Adds `count`, which may wrap around to subtract, to a bin of the row's histogram. */
void count_row_add_to_bin(struct count_row *row, unsigned bin, uint64_t count);
/*
 * Estimates a percentile of the row's histogram, with `share` from 0 to 1. Returns the middle of
 * the first bin that has at least that share of the values in or below it, or 0 if there are none.
 */
double count_row_percentile(const struct count_row *row, double share);
/* Returns the lower bound of a histogram bin or, with `is_end`, its upper bound. */
double count_row_bin_bound(const struct count_row *row, unsigned bin, bool is_end);

/*
 * Returns the number of the `nth` histogram bin in ascending order of values, so the bins of
 * negative values come first. BIN_NEGATIVE is the number of bins for each sign, so `nth` must be
 * less than twice that.
 */
static inline unsigned bin_in_order(unsigned nth)
{
	return nth < BIN_NEGATIVE ? 2 * BIN_NEGATIVE - 1 - nth : nth - BIN_NEGATIVE;
}

/* Returns the position of `bin` in ascending order of values. It undoes bin_in_order(). */
static inline unsigned bin_position(unsigned bin)
{
	return bin < BIN_NEGATIVE ? BIN_NEGATIVE + bin : 2 * BIN_NEGATIVE - 1 - bin;
}

/* Returns whether the row's integer sum fits neither an int64_t nor a uint64_t. */
static inline bool count_row_sum_overflows(const struct count_row *row)
{
	return row->sum < INT64_MIN || row->sum > (__int128)UINT64_MAX;
}
