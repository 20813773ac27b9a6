/* Parses expressions: LTTng's filter language, with arithmetic, `in` and units. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "runtime/filter/syntax_tree.h"

/* Expressions that must all be true. All zeros is none. */
struct filter {
	struct expr_node *nodes;
	size_t node_count;
	struct text text; /* each ends with a NUL */
	unsigned depth;
	unsigned terms;
	bool is_value; /* to count or capture, and so no filter to the user */
};

struct error *filter_add(struct filter *filter, const char *source);
/* Makes what it has so far false as a whole wherever a part of it is unavailable. */
struct error *filter_make_whole(struct filter *filter);
void filter_copy(struct filter *into, const struct filter *from);
void filter_destroy(struct filter *filter);
struct expr filter_expr(const struct filter *filter);
/* Says which expression, and which column of it, an error is about. */
struct error *filter_locate(const struct filter *filter, size_t offset, struct error *err);
