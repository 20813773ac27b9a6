/* A profile: weighted stacks that are merged, from their outermost frames, into a call tree. */
#pragma once

#include "analysis/profile/named_stacks.h"
#include "base/string_map.h"

struct profile_node {
	/* The frame's or the process's name, safe for a terminal. Equal names share one string. */
	const char *name;
	uint64_t self;	      /* the weight of the stacks that end at this node */
	uint64_t block_count; /* in a heap profile, the number of blocks that make up `self` */
	uint64_t total; /* `self` plus the children's totals, which profile_builder_end() sets */
	/*
	 * profile_builder_end() sorts the children by name, with user frames before kernel frames.
	 */
	struct profile_node *first_child, *next_sibling;
	bool is_kernel;
	/* If the node has many children, the number of their table in the builder, from 1 on. */
	uint32_t child_table;
};

/* Loops over the children of `parent`. */
#define profile_for_each_child(child, parent)                                \
	for (struct profile_node * (child) = (parent)->first_child; (child); \
	     (child) = (child)->next_sibling)

struct profile {
	struct profile_node root; /* the top of the tree, which has a child for each process name */
	struct string_map names;  /* its keys are the nodes' names */
	struct profile_node **blocks; /* the memory of all other nodes */
	size_t block_count, node_count;
	uint64_t stacks;     /* how many stacks were added */
	uint64_t unweighted; /* how many of `stacks` got no weight, because it was not known */
	/*
	 * The number of waits that an off-CPU profile leaves out, because the switch that ended
	 * them fell in a pause or is missing.
	 */
	uint64_t missed_switch_ins;
	uint64_t lost; /* the number of events that the trace counts as lost */
};

/* Adds events' stacks to a profile, one at a time. */
struct profile_builder {
	struct profile *profile;
	struct stack_reader stacks;
	/*
	 * The kinds of pair of which an entry has been seen, by the name of their exit event. Their
	 * exits are left out of the profile, so that each call counts once.
	 */
	struct string_map entries;
	/* The nodes' names for the functions seen so far, by the address of the unescaped name. */
	struct map function_names;
	/* For each node that has many children, those children by their name and kind. */
	struct map *child_tables;
	size_t child_table_count;
	struct text plain, safe; /* scratch space for a frame's name, before and after escaping */
};

/* Makes `profile` empty, and prepares `builder` to add the events of `reader` to it. */
void profile_builder_begin(struct profile_builder *builder, struct profile *profile,
			   const struct reader *reader, bool keeps_mangling);
/*
 * Adds the stack of `event` with a weight of 1. It does nothing if the event has no stack, or if it
 * is the exit of a pair whose entries are being counted, so that each call counts once.
 */
void profile_builder_count(struct profile_builder *builder, const struct event *event);
/*
 * Adds the stack of `event` without a weight, and returns the node of its innermost frame. For an
 * event without a stack, it returns the node "[no stack]" of the event's process.
 */
struct profile_node *profile_builder_find(struct profile_builder *builder,
					  const struct event *event);
/*
 * Adds the stack of `event` without a weight, and returns the node of its innermost frame. Returns
 * NULL if the event has no stack.
 */
struct profile_node *profile_builder_find_stack(struct profile_builder *builder,
						const struct event *event);
/*
 * Returns the child of `parent` that is named `text`, adding it if it is new. `text` is escaped, so
 * it may hold any characters.
 */
struct profile_node *profile_builder_child(struct profile_builder *builder,
					   struct profile_node *parent, const char *text,
					   bool is_kernel);
/* Adds `weight` to `node->self`, which stops at UINT64_MAX. */
void profile_add_weight(struct profile_node *node, uint64_t weight);
/*
 * Returns whether `type` is the exit of a pair whose entry type was passed to this function
 * earlier. The caller leaves such exits out, so that each call counts once. It returns false for an
 * exit that carries its entry's fields, since that exit stands for the whole call.
 */
bool profile_builder_repeats_entry(struct profile_builder *builder, const struct event_type *type);
/*
 * Completes the profile, by sorting each node's children and setting its `total`. It frees the
 * builder's own memory, and the caller still has to destroy the profile.
 */
void profile_builder_end(struct profile_builder *builder);

void profile_destroy(struct profile *profile);
