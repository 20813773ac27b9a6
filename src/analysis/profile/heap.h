/* Follows the allocator's events, to find the blocks that were never freed. */
#pragma once

#include "analysis/profile/profile_tree.h"

struct heap {
	struct profile_builder builder;
	struct heap_call *calls; /* by event type */
	bool has_allocations;	 /* among the types */
	bool has_frees;
	struct map blocks;

	/* These are set at the end. A node weighs its bytes, and tallies its blocks. */
	struct profile profile;
	uint64_t block_count;
};

/* It must stay where it is. */
void heap_init(struct heap *heap, const struct reader *reader, bool keeps_mangling);
/* A free counts even if it was not asked for. */
void heap_take(struct heap *heap, const struct event *event, bool is_wanted);
void heap_finish(struct heap *heap);
/* After that. */
void heap_destroy(struct heap *heap);
