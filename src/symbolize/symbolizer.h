/*
 * Gives the trace a name for each code address in its events, while the files are still at hand.
 * Debug information is slow to read, so lines and inlined functions follow when the drain can wait.
 */
#pragma once

#include "binary/unwind.h"
#include "output/output.h"
#include "symbolize/address_spaces.h"

/* Set the first member and the atlas's, and zero the rest. */
struct namer {
	struct output *output;
	struct atlas atlas;

	struct symbol_table kallsyms; /* read at first need, when our own programs are among them */
	bool has_kallsyms;
	struct map kernel_addresses;
	struct later_name *later;
	size_t later_count;
	uint64_t completed, lines_added; /* how many of those have been done, and gave a line */
	unsigned part; /* of the recording; it rises with each, which needs all names again */
	struct known_frame *known_frames; /* a cache, by address */
};

void namer_destroy(struct namer *namer);

/* As atlas_sweep(), and closes the files that no region has any more. Call it between events. */
size_t namer_sweep(struct namer *namer, uint64_t horizon);

/* Adds what was put off. */
void namer_complete(struct namer *namer);
/* Returns about how much that would write now. */
uint64_t namer_owed_bytes(const struct namer *namer);

/* For a new part of the recording, which needs the names again. */
void namer_forget(struct namer *namer);

/* A return address may lie just past its function's end. Gives whether a process's region has it.
 */
bool namer_name(struct namer *namer, struct atlas_view *view, uint64_t address,
		bool is_return_address);

/* These name what they give. A stack that the recorder was too late to unwind is counted. */
void namer_unwind(struct namer *namer, struct atlas_view *view, struct captured_stack *captured,
		  struct stack *ret);
/* Takes what the kernel's own unwinder gave, and leaves out the frames of weft's program. */
void namer_take_kernel_stack(struct namer *namer, const uint64_t *addresses, size_t count,
			     bool is_whole, struct stack *ret);

enum { STACK_ROOM = sizeof(struct stack) };

/* As a trace's context. */
static inline char *stack_put(char *at, const struct stack *stack)
{
	return mempcpy(mempcpy(at, &stack->count, sizeof(stack->count)), stack->addresses,
		       stack->count * sizeof(*stack->addresses));
}
