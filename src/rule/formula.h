/* An expression that is wanted for its value: a weight, a key, a sum or a capture. */
#pragma once

#include "event/type.h"
#include "rule/filter_parser.h"
#include "runtime/event/count_cell.h"
#include "runtime/filter/bind.h"

struct formula {
	char *text;
	struct filter parsed;
};

struct formulas {
	struct formula *items;
	size_t count;
};

/* What is counted. A formula that is not given has no text. */
struct counting {
	struct formula formulas[COUNT_FORMULAS];
	unsigned key_count;
	uint32_t max_rows;
};

bool counting_has_formulas(const struct counting *counting);

/* It must be destroyed after a failure too. */
struct error *formula_parse(struct formula *formula, const char *text);
void formula_destroy(struct formula *formula);

struct error *formulas_add(struct formulas *formulas, const char *text);
void formulas_destroy(struct formulas *formulas);

/* The program is for the caller to destroy. */
struct expr_result formula_bind(const struct formula *formula, const struct name_resolver *names,
				struct program *ret);

enum formula_need { NEEDS_ANYTHING, NEEDS_KEY, NEEDS_NUMBER };

/*
 * What is wrong with it on the types that a rule selects: types that clash, or that do not suit the
 * need, or with check_names a name that none has. option is for the message.
 */
struct error *formula_check(const struct formula *formula, const char *option,
			    enum formula_need need, const struct event_type *const *types,
			    size_t count, bool check_names);
