/*
 * Gives the trace a name for each code address in its events, while the files are still at hand.
 * Debug information is slow to read, so lines and inlined functions follow when the drain can wait.
 */
#pragma once

#include "binary/unwind.h"
#include "output/output.h"
#include "symbolize/address_spaces.h"

/* Set the first member and the atlas's, and zero the rest. */
struct symbolizer {
	struct output *output;
	struct address_spaces spaces;

	struct symbol_table kallsyms; /* read at first need, when our own programs are among them */
	bool has_kallsyms;
	struct map kernel_addresses;
	struct deferred_name *deferred;
	size_t deferred_count;
	uint64_t completed, lines_added; /* how many of those have been done, and gave a line */
	unsigned part; /* of the recording; it rises with each, which needs all names again */
	struct known_frame *known_frames; /* a cache, by address */
};

void symbolizer_destroy(struct symbolizer *symbolizer);

/* As address_spaces_sweep(), and closes the files that no region has any more. Call it between
 * events. */
size_t symbolizer_sweep(struct symbolizer *symbolizer, uint64_t horizon);

/* Adds what was put off. */
void symbolizer_complete(struct symbolizer *symbolizer);
/* Returns about how much that would write now. */
uint64_t symbolizer_owed_bytes(const struct symbolizer *symbolizer);

/* For a new part of the recording, which needs the names again. */
void symbolizer_forget(struct symbolizer *symbolizer);

/* A return address may lie just past its function's end. Gives whether a process's region has it.
 */
bool symbolizer_name(struct symbolizer *symbolizer, struct address_space_view *view,
		     uint64_t address, bool is_return_address);

/* These name what they give. A stack that the recorder was too late to unwind is counted. */
void symbolizer_unwind(struct symbolizer *symbolizer, struct address_space_view *view,
		       struct captured_stack *captured, struct stack *ret);
/* Takes what the kernel's own unwinder gave, and leaves out the frames of weft's program. */
void symbolizer_take_kernel_stack(struct symbolizer *symbolizer, const uint64_t *addresses,
				  size_t count, bool is_whole, struct stack *ret);

enum { STACK_ROOM = sizeof(struct stack) };

/* As a trace's context. */
static inline char *stack_put(char *at, const struct stack *stack)
{
	return mempcpy(mempcpy(at, &stack->count, sizeof(stack->count)), stack->addresses,
		       stack->count * sizeof(*stack->addresses));
}
