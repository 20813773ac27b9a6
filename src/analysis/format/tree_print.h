/*
 * Prints the call trees of `weft view --tree`, as indented text or as a line of JSON for each node.
 * Names are escaped, so a trace cannot control a terminal.
 */
#pragma once

#include "analysis/format/tree_gather.h"
#include "analysis/state/tree_nesting.h"

struct tree_printer {
	struct call_tree *tree;
	uint64_t depth_max;
	struct tree_nesting nesting;
	bool has_thread;
	uint32_t thread; /* the number of the thread that is being printed, if `has_thread` */
	/*
	 * A line at the deepest level waits here until the nodes below it have been counted. The
	 * lines of any losses among those nodes wait in `held_losses`.
	 */
	struct text held;
	struct text held_losses;
	uint64_t hidden;
};

/* Prepares to print the levels of `tree` from 1 to `depth_max`. It borrows `tree`. */
void tree_printer_init(struct tree_printer *printer, struct call_tree *tree, uint64_t depth_max);
/* Takes one more node, and appends any lines that are complete. Returns false after the last. */
bool tree_printer_next(struct tree_printer *printer, struct text *out);
void tree_printer_destroy(struct tree_printer *printer);
