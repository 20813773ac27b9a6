/*
 * The form in which the sources of counts, in applications and in the kernel, hand over the
 * contents of their tables to be added up.
 */
#pragma once

#include "rule/formula.h"

/* The value of one --by key in one row of counts. */
struct count_key {
	bool is_available;  /* false if the key has no value for the events in this row */
	struct field field; /* the key's type and labels */
	struct field_value value;
};

/*
 * What one CPU has counted for one row, or for one histogram bin of that row. A row stands for one
 * event type with one combination of --by values. Everything that a sample points to is borrowed.
 */
struct count_sample {
	const struct event_type *type;
	/*
	 * The kind of value that each --by, --sum and --hist formula has on `type`, as
	 * count_spec_results() gives it.
	 */
	const struct expr_result *results;
	/*
	 * Whether `keys` is filled in. It is false for the type's catch-all row, which counts the
	 * events that got no row of their own.
	 */
	bool has_keys;
	struct count_key keys[COUNT_KEYS_MAX];
	uint32_t cpu;
	struct count_cell cell;
	/*
	 * The number of the histogram bin, or -1 if the sample is for the row itself. For a bin,
	 * `cell` has only a count.
	 */
	int bin;
};

/* Receives each sample while a table of counts is read. */
struct count_visitor {
	void (*visit)(struct count_visitor *visitor, const struct count_sample *sample);
	/* The ID of the user whose applications counted the sample; the source sets it. */
	uint32_t user;
	/* The visitor wants no more samples, so the source may stop reading. */
	bool is_finished;
};

/*
 * Works out what kind of value each formula of `counting` has on events of `type`, without
 * compiling it. The result for a formula that the user did not give has the form EXPR_RESULT_NONE.
 */
void count_spec_results(const struct count_spec *counting, const struct event_type *type,
			struct expr_result ret[COUNT_FORMULAS]);

/*
 * Returns a field that describes the values of a --by key, given the `result` that
 * count_spec_results() found for the key's formula. If the key is simply one of the fields of
 * `type`, the returned field borrows that field's name and labels.
 */
struct field count_key_field(const struct event_type *type, const struct expr_result *result);
