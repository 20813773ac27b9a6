/* A trace's stacks, merged from the outermost frame into a tree, with their weights. */
#pragma once

#include "analysis/profile/named_stacks.h"
#include "base/string_map.h"

struct profile_node {
	char *name; /* safe for a terminal */
	bool is_kernel;
	uint64_t self;
	uint64_t block_count; /* of the things that make up own, for those who count them */
	uint64_t total;
	struct profile_node **children; /* by name */
	size_t child_count;
};

struct profile {
	struct profile_node root; /* whose children are processes */
	uint64_t stacks;
	uint64_t unweighed;	 /* of those */
	uint64_t unseen_returns; /* to a CPU, in a pause or a gap between switches */
	uint64_t lost;
};

/* Adds events to a profile one at a time. */
struct profile_builder {
	struct profile *profile;
	struct stack_reader stacks;
	struct string_map
		entries; /* the types that have been seen, by the hash of their exits' names */
	struct text plain, safe;
};

void profile_builder_begin(struct profile_builder *builder, struct profile *profile,
			   const struct reader *reader, bool keeps_mangling);
/* Its stack, if it has one, weighs 1. */
void profile_builder_count(struct profile_builder *builder, const struct event *event);
/* The node of its innermost frame or, with no stack, one that stands for that. */
struct profile_node *profile_builder_find(struct profile_builder *builder,
					  const struct event *event);
/* The same, but NULL with no stack. */
struct profile_node *profile_builder_find_stack(struct profile_builder *builder,
						const struct event *event);
/* The node of a frame inside another. The name may be any text. */
struct profile_node *profile_builder_child(struct profile_builder *builder,
					   struct profile_node *parent, const char *text,
					   bool is_kernel);
void profile_add_weight(struct profile_node *node, uint64_t weight);
bool profile_builder_repeats_entry(struct profile_builder *builder, const struct event_type *type);
void profile_builder_end(struct profile_builder *builder);

void profile_destroy(struct profile *profile);

/* A line for each stack: its frames with semicolons between them, and its weight. */
void profile_fold(struct text *out, const struct profile *profile);
