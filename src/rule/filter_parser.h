/*
 * Parses filter expressions into syntax trees. The language is LTTng's, with the addition of
 * arithmetic, the `in` operator, and units such as 10ms. Names are resolved later, for each event
 * type.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "runtime/filter/syntax_tree.h"

/*
 * Parsed expressions that must all be true, joined into one tree. A zeroed filter accepts every
 * event.
 */
struct filter {
	struct expr_node *nodes; /* the tree, whose root is the last node */
	size_t node_count;
	struct text text; /* the source of each expression, followed by a NUL */
	unsigned depth;	  /* the tree's depth, up to EXPR_DEPTH_MAX */
	/* The number of terms, up to EXPR_TERMS_MAX. A long string counts as several. */
	unsigned terms;
	/*
	 * The expression is a formula, such as that of --sum, so messages do not call it a filter.
	 */
	bool is_value;
};

/* Parses the expression `source`, and joins it to the filter with a logical AND. */
struct error *filter_add(struct filter *filter, const char *source);

/*
 * Makes the expressions added so far reject an event if any field that they name is unavailable, as
 * LTTng's filters do. Without this, only the comparison that names the field is false.
 */
struct error *filter_make_strict(struct filter *filter);

/* Initialises `into` as a copy of the expressions in `from`. */
void filter_copy(struct filter *into, const struct filter *from);
void filter_destroy(struct filter *filter);

/*
 * Returns the filter's syntax tree in the form that runtime/filter/bind.h compiles. The result
 * borrows from `filter`.
 */
struct expr filter_expr(const struct filter *filter);

/*
 * Prefixes `err` with the expression that contains byte `offset` of the filter's `text`, and with
 * that byte's column. Marks the error as a usage error. Returns `err`.
 */
struct error *filter_error_at(const struct filter *filter, size_t offset, struct error *err);
