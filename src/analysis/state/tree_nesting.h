/*
 * Works out the depth of each node of a thread's call tree, from nodes in the order of tree_sort.h.
 *
 *  - A node lies inside a pair if it begins after the pair's entry and ends by the pair's exit.
 *  - A pair is "loose" if the trace does not show when its thread left it: it has no exit, it
 *    ended on another thread, or it is a call that overlaps another, as in a fibre. It reaches at
 *    most to the end of the pair around it, and only until a later call's return address shows
 *    that control is back in one of its callers.
 *  - A node is reported as uncertain if the trace also allows it to have another parent.
 *
 * Memory grows with the depth and with the number of functions, and not with the number of nodes.
 */
#pragma once

#include "analysis/state/tree_node.h"
#include "base/map.h"

struct tree_place {
	size_t depth; /* 1 for a node at the top of its tree; only shown pairs add a level */
	bool is_uncertain;
	bool overlaps; /* the node began inside a pair, and ended after that pair */
};

/* A zeroed struct is ready for the first node. */
struct tree_nesting {
	struct tree_frame *frames;	  /* the pairs around the current node, from index 1 */
	size_t top;			  /* the index of the innermost frame, or 0 */
	size_t frame_count;		  /* how many frames are allocated */
	struct function_state *functions; /* by the number of a function */
	size_t function_count;
	uint32_t thread;
	struct tree_position latest_gap;  /* the thread's latest loss or pause */
	struct tree_position latest_exit; /* the thread's latest node with `ends_calls` */
	/* The wall time until which a call that is no longer in `frames` may run on the thread. */
	int64_t suspended_until;
	/*
	 * For a loose call, by its `begin.order`, the number of the last node that it is known to
	 * have called. All that lies before that node is certainly inside the call.
	 */
	struct map last_callees;
	uint64_t node_number;
};

/* Returns the place of the next node. */
struct tree_place tree_nesting_place(struct tree_nesting *nesting, const struct tree_node *node);
/*
 * Prepares to place the same nodes again. Fewer are then uncertain, because the first pass has
 * found out how long each loose call went on.
 */
void tree_nesting_rewind(struct tree_nesting *nesting);
void tree_nesting_destroy(struct tree_nesting *nesting);
