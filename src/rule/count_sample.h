/* One cell or bin of a table of counts, as a source gives it to be added up. */
#pragma once

#include "rule/formula.h"

struct count_key {
	bool is_available;
	struct field field;
	struct value value;
};

/* All that it points at is borrowed. */
struct count_sample {
	const struct event_type *type;
	const struct expr_result *results; /* of each formula on that type */
	bool has_keys;			   /* otherwise it is the rest of the type's */
	struct count_key keys[COUNT_KEYS_MAX];
	uint32_t cpu;
	struct count_cell cell;
	int bin; /* of which cell has only the count; or -1 */
};

struct count_visitor {
	void (*visit)(struct count_visitor *visitor, const struct count_sample *sample);
	uint32_t user; /* whose applications counted it; set by the source */
};

/* How the formulas come out on a type. */
void counting_results(const struct counting *counting, const struct event_type *type,
		      struct expr_result ret[COUNT_FORMULAS]);

/* The field that a key's values are of. It borrows the type's labels. */
struct field count_key_field(const struct event_type *type, const struct expr_result *result);
