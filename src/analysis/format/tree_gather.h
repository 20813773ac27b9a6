/*
 * Reads a trace once, and makes a node for each of its pairs and single events. A pair is shown if
 * the query selects its entry or its exit. The fields are formatted here, while the events exist.
 */
#pragma once

#include "analysis/format/print.h"
#include "analysis/format/tree_names.h"
#include "analysis/state/trace_state.h"
#include "analysis/state/tree_sort.h"

/* What is needed of a call's exit to tell whether the next exit is from the same return. */
struct call_exit {
	struct tree_position end;
	uint64_t return_address;
	uint32_t function;
	int result; /* the result's lowest byte, which does not depend on its type, or -1 */
};

/* A thread that has a tree. It is the `user_data` of its struct thread. */
struct tree_thread {
	const struct thread *thread;
	uint32_t number; /* the index in `threads` of struct call_tree */
	/* The wall times between which the thread has shown nodes. */
	int64_t first;
	int64_t last;
	int64_t clock_offset; /* a wall time less the time by the trace's clock */
	/* How many shown pairs have begun on the thread, and have no exit so far. */
	uint64_t open_count;
	struct call_exit latest_exit; /* zeroed at each entry */
};

struct call_tree {
	struct printer printer;
	struct trace_state state;
	struct tree_names names;
	struct tree_sort *nodes;
	/*
	 * The threads, in the order of their first nodes. The number `thread_count` is for the
	 * losses that fit no thread, and `clock_offset` belongs to those.
	 */
	struct tree_thread **threads;
	size_t thread_count;
	int64_t clock_offset;
	int64_t begin; /* the query's time window */
	int64_t end;
	struct tree_gap *gaps; /* private to tree_gaps.c */
	size_t gap_count;
	struct string_map pair_names; /* the names of pairs whose exits the traces do not declare */
	/* For each kind of pair, whether those that have no exit may have returned unseen. */
	bool may_have_returned[NODE_SYSCALL + 1];
	bool has_loose_calls; /* whether any call has no exit, or ended on another thread */
};

/*
 * Reads `query` to its end. It reads on past the query's time window for the exits of the pairs
 * that began inside. `tree` takes `printer`, must stay at its address, and must be destroyed even
 * after a failure.
 */
struct error *call_tree_gather(struct call_tree *tree, struct query *query,
			       const struct printer *printer);
void call_tree_destroy(struct call_tree *tree);
