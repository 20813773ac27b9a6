/* An expression that is wanted for its value: a weight, a key, a sum or a capture. */
#pragma once

#include "expr/rule.h"

struct formula {
	char *text;
	struct filter parsed;
};

struct formulas {
	struct formula *items;
	size_t count;
};

struct error *formulas_add(struct formulas *formulas, const char *text);
void formulas_destroy(struct formulas *formulas);

/* The program is for the caller to destroy. */
struct yield formula_bind(const struct formula *formula, const struct names *names,
			  struct program *ret);

/*
 * What is wrong with it on the types that a rule selects: types that clash, no number where
 * needs_number, or with check_names a name that none has. option is for the message.
 */
struct error *formula_check(const struct formula *formula, const char *option, bool needs_number,
			    const struct event_type *const *types, size_t count, bool check_names);
