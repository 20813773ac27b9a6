/*
 * A node is one line of `weft view --tree`: a pair with both its ends, or a single event. Nodes
 * are gathered in the order in which they end, then sorted (tree_sort.h), and then given their
 * depths (tree_nesting.h).
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kinds up to NODE_SYSCALL are pairs, and the others are leaves. */
enum node_kind { NODE_CALL, NODE_SPAN, NODE_SYSCALL, NODE_EVENT, NODE_LOSS, NODE_PAUSE };

/* The parts of a node's text, which is already formatted as text for people or as JSON. */
enum node_part { PART_FIELDS, PART_CONTEXTS, PART_RESULT, NODE_PARTS };

/* A place in a trace. `order` numbers the events, to tell apart those of one wall time. */
struct tree_position {
	int64_t time;
	int64_t order;
};

static inline bool position_is_before(struct tree_position a, struct tree_position b)
{
	return a.time != b.time ? a.time < b.time : a.order < b.order;
}

struct tree_node {
	/*
	 * If a pair's beginning is known only from its duration, `begin.order` is the negative of
	 * `end.order`. Of several such pairs that begin together, the outermost then comes first.
	 */
	struct tree_position begin;
	struct tree_position end; /* set only if `has_exit` */
	uint64_t duration;	  /* set only if `has_duration` */
	const char *name;	  /* not escaped; equal names of spans have one address */
	uint64_t return_address;  /* a call's return address, or 0 */
	/* Numbers that stand for a call's function and for its caller. 0 means unknown. */
	uint32_t function;
	uint32_t caller;
	uint32_t thread;     /* the number of the thread on which the node began */
	uint32_t end_thread; /* the number of the thread on which it ended */
	/* The nanoseconds by which `begin` was moved back, to enclose the pairs inside. */
	uint32_t lead;
	uint32_t lengths[NODE_PARTS];
	uint8_t kind;	   /* an enum node_kind */
	bool is_shown : 1; /* otherwise the node only helps to place the others */
	bool has_entry : 1;
	bool has_exit : 1;
	bool has_duration : 1;
	bool has_arguments : 1;	  /* whether the entry's fields are known */
	bool is_exit_unknown : 1; /* exits of this name may not have been recorded at all */
	bool is_in_kernel : 1;	  /* whether the node can lie inside a system call */
	bool ends_calls : 1;	  /* the thread exits or calls exec, so no open call goes on */
	char text[];		  /* the parts, one after another */
};

/* Returns the bytes that a node and its text take, padded so that another node can follow. */
static inline size_t tree_node_size(const struct tree_node *node)
{
	size_t size = sizeof(*node);
	for (int part = 0; part < NODE_PARTS; part++)
		size += node->lengths[part];
	return (size + _Alignof(struct tree_node) - 1) & -_Alignof(struct tree_node);
}
