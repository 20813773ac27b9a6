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
 * What one CPU has counted for one row, or for one histogram bin of that row. Everything that it
 * points to is borrowed.
 */
struct count_sample {
	const struct event_type *type;
	const struct expr_result *results; /* what each formula evaluates to on `type` */
	/* False for the row that holds those of the type's events that have no row of their own. */
	bool has_keys;
	struct count_key keys[COUNT_KEYS_MAX];
	uint32_t cpu;
	struct count_cell cell;
	int bin; /* the histogram bin, for which `cell` has only a count; -1 for the row itself */
};

/* Receives each sample while a table of counts is read. */
struct count_visitor {
	void (*visit)(struct count_visitor *visitor, const struct count_sample *sample);
	/* The ID of the user whose applications counted the sample; the source sets it. */
	uint32_t user;
};

/*
 * Works out what kind of value each formula of `counting` has on events of `type`, without
 * compiling it. A formula that was not given has EXPR_RESULT_NONE.
 */
void count_spec_results(const struct count_spec *counting, const struct event_type *type,
			struct expr_result ret[COUNT_FORMULAS]);

/*
 * Returns a field that describes the values of the key whose formula has this `result`. If the key
 * is simply one of the fields of `type`, the returned field borrows that field's name and labels.
 */
struct field count_key_field(const struct event_type *type, const struct expr_result *result);
