/*
 * Follows the allocator's events, as `--preload malloc` records them, to find the blocks of memory
 * that were never freed and the stacks that allocated them.
 */
#pragma once

#include "analysis/profile/profile_tree.h"

struct heap {
	struct profile_builder builder;
	/* For each event type, by `type_index`: which of its fields hold addresses and sizes. */
	struct heap_call *calls;
	bool has_allocations; /* whether the traces declare any event that allocates */
	bool has_frees;	      /* whether a call to free() has been seen */
	struct map blocks;    /* the blocks that are allocated, by process and address */

	/*
	 * The stacks that allocated the blocks which were never freed, weighted by bytes.
	 * heap_finish() fills it in.
	 */
	struct profile profile;
	uint64_t block_count; /* the number of blocks in `profile` */
};

/* Prepares to follow the events of `reader`. `heap` must stay at its address. */
void heap_init(struct heap *heap, const struct reader *reader, bool keeps_mangling);
/*
 * Takes any event but a loss. An allocation is reported only if `is_wanted` says that the query
 * selected it, but a free always counts.
 */
void heap_take(struct heap *heap, const struct event *event, bool is_wanted);
/* Adds the blocks that are still allocated to `heap->profile`. Call it after the last event. */
void heap_finish(struct heap *heap);
/* Frees the profile. heap_finish(), which frees the rest, must have been called first. */
void heap_destroy(struct heap *heap);
