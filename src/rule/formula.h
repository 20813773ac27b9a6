/*
 * Formulas: expressions in the filter language that are evaluated for their value, and not as a
 * condition. They are the keys, sums and histograms of counts, the values that triggers capture,
 * and the weights of exported stacks.
 */
#pragma once

#include "event/type.h"
#include "rule/filter_parser.h"
#include "runtime/event/count_cell.h"
#include "runtime/filter/bind.h"

/* One expression whose value is wanted, such as the `size / 1k` of --sum. */
struct formula {
	char *text; /* the expression as the user typed it */
	struct filter parsed;
};

/* A list of formulas. A zeroed list is empty. */
struct formulas {
	struct formula *items;
	size_t count;
};

/* What a counting recorder computes from each event, as --by, --sum and --hist ask. */
struct count_spec {
	/*
	 * The --by keys come first, and --sum and --hist are at the indexes FORMULA_SUM and
	 * FORMULA_HIST. A formula that was not given has a NULL `text`.
	 */
	struct formula formulas[COUNT_FORMULAS];
	unsigned key_count;
	uint32_t max_rows; /* the most combinations of keys that get rows of their own */
};

/* Returns whether there is any key, sum or histogram, beyond a plain count of each event type. */
bool count_spec_has_formulas(const struct count_spec *counting);

/* Parses `text` into `formula`, which the caller must destroy even after a failure. */
struct error *formula_parse(struct formula *formula, const char *text);
void formula_destroy(struct formula *formula);

/* Parses `text`, and appends it to the list. */
struct error *formulas_add(struct formulas *formulas, const char *text);
void formulas_destroy(struct formulas *formulas);

/*
 * Compiles the formula into `*ret` for one event type, whose fields it looks up through `names`.
 * Returns what kind of value the formula has, or the form EXPR_RESULT_NONE if it cannot be
 * compiled. The caller destroys the program.
 */
struct expr_result formula_bind(const struct formula *formula, const struct name_resolver *names,
				struct filter_program *ret);

/* The values that a use of a formula accepts: any value, a number or a string, or only a number. */
enum formula_need { NEEDS_ANYTHING, NEEDS_KEY, NEEDS_NUMBER };

/*
 * Checks a formula against the event `types` that the rules select. It passes if its value suits
 * `need` on any of them. Otherwise it is an error if the value is of the wrong kind, if its
 * operands' types clash or, with `check_names`, if it names a field that no type has. The message
 * begins with `option`, such as "--by".
 */
struct error *formula_check(const struct formula *formula, const char *option,
			    enum formula_need need, const struct event_type *const *types,
			    size_t count, bool check_names);
