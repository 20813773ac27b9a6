#include "analysis/profile/heap.h"

#include <stdlib.h>

#include "event/lttng_helper_events.h"

/* The indexes of an allocator event's fields, each -1 if the event lacks it. */
struct heap_call {
	int freed;
	int allocated;
	int size;
	int count;
};

/*
 * An allocated block. realloc() frees its old block before it writes its event, so another thread
 * can be seen to get the same address first. Each address therefore has a list of blocks, and a
 * free takes the oldest.
 */
struct block {
	uint64_t size;
	struct profile_node *node; /* NULL if the query did not select the allocation */
	struct block *newer;
};

enum { SAME_ADDRESS_MAX = 4 };

static int find_number(const struct event_type *type, const char *name)
{
	for (size_t i = 0; i < type->field_count; i++)
		if (type->fields[i].type.shape == SHAPE_NUMBER &&
		    strcmp(type->fields[i].name, name) == 0)
			return (int)i;
	return -1;
}

static struct heap_call describe(const struct event_type *type)
{
	if (!text_has_prefix(type->name, LTTNG_LIBC_PREFIX))
		return (struct heap_call){ -1, -1, -1, -1 };
	int size = find_number(type, "size"), pointer = find_number(type, "ptr");
	if (size < 0)
		return (struct heap_call){ pointer, -1, -1, -1 };
	return (struct heap_call){ find_number(type, "in_ptr"),
				   pointer < 0 ? find_number(type, "out_ptr") : pointer, size,
				   find_number(type, "nmemb") };
}

void heap_init(struct heap *heap, const struct reader *reader, bool keeps_mangling)
{
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	*heap = (struct heap){ .calls = xcalloc(count, sizeof(*heap->calls)) };
	profile_builder_begin(&heap->builder, &heap->profile, reader, keeps_mangling);
	for (size_t i = 0; i < count; i++) {
		heap->calls[i] = describe(types[i]);
		heap->has_allocations |= heap->calls[i].allocated >= 0;
	}
}

static uint64_t key_of(const struct event *event, uint64_t address)
{
	return address ^ ((uint64_t)event->pid_ns << 32 | (uint32_t)event->pid) *
				 UINT64_C(0x9e3779b97f4a7c15);
}

static void release(struct heap *heap, uint64_t key)
{
	scoped_free struct block *oldest = map_take(&heap->blocks, key);
	if (oldest && oldest->newer)
		map_put(&heap->blocks, key, oldest->newer);
}

static void keep(struct heap *heap, uint64_t key, struct block block)
{
	struct block *last = map_get(&heap->blocks, key),
		     *kept = memcpy(xcalloc(1, sizeof(block)), &block, sizeof(block));
	if (!last) {
		map_put(&heap->blocks, key, kept);
		return;
	}
	int count = 1;
	for (; last->newer; last = last->newer)
		count++;
	last->newer = kept;
	// With so many blocks at one address, the oldest one's free must be missing from the trace.
	if (count == SAME_ADDRESS_MAX)
		release(heap, key);
}

void heap_take(struct heap *heap, const struct event *event, bool is_wanted)
{
	const struct heap_call *call = &heap->calls[event->type_index];
	uint64_t freed = call->freed < 0 ? 0 : event->values[call->freed].number;
	uint64_t allocated = call->allocated < 0 ? 0 : event->values[call->allocated].number;
	uint64_t size = call->size < 0 ? 0 : event->values[call->size].number;
	size *= call->count < 0 ? 1 : event->values[call->count].number;
	heap->has_frees |= call->freed >= 0 && call->allocated < 0;
	// A realloc() that fails leaves its old block allocated.
	if (freed && (allocated || !size))
		release(heap, key_of(event, freed));
	if (allocated)
		keep(heap, key_of(event, allocated),
		     (struct block){
			     size, .node = is_wanted ? profile_builder_find(&heap->builder, event) :
						       NULL });
}

void heap_finish(struct heap *heap)
{
	map_for_each (struct block, oldest, &heap->blocks) {
		for (struct block *block = oldest, *newer; block; block = newer) {
			newer = block->newer;
			if (block->node) {
				block->node->self += block->size;
				block->node->block_count++;
				heap->block_count++;
			}
			free(block);
		}
	}
	map_destroy(&heap->blocks, NULL);
	profile_builder_end(&heap->builder);
	free(take_ptr(&heap->calls));
}

void heap_destroy(struct heap *heap)
{
	profile_destroy(&heap->profile);
}
