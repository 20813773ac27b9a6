/*
 * Finds a name for each code address in a recording's events while the mapped files are still at
 * hand, and unwinds the stacks that events carry. Each name goes to a receiver once in each chunk
 * or snapshot. Debug information is slow to read, so source lines, inlined functions and the names
 * of generated code are deferred until symbolizer_complete().
 */
#pragma once

#include "binary/unwind.h"
#include "ctf/sidecar/code_names.h"
#include "symbolize/address_spaces.h"

/* Takes the names that a symbolizer finds. */
struct code_name_receiver {
	/* Takes one name, whose strings are valid only during the call. */
	void (*add)(struct code_name_receiver *receiver, const struct code_name *name);
	/* Is called after each batch of deferred names, to write out what may be a large batch. */
	void (*flush)(struct code_name_receiver *receiver);
};

/* Set `receiver` and the members of `spaces` up to `command_uid`, and zero the rest. */
struct symbolizer {
	struct code_name_receiver *receiver;
	struct address_spaces spaces;

	/*
	 * The kernel's symbols. They are read at first need, so as to include weft's eBPF programs.
	 */
	struct symbol_table kallsyms;
	bool has_kallsyms;
	/* The kernel addresses that the open chunk or snapshot has names for. */
	struct map kernel_addresses;
	struct deferred_name *deferred;
	size_t deferred_count;
	uint64_t completed;		  /* how many deferred names have been looked up */
	uint64_t lines_added;		  /* how many of those look-ups found anything */
	struct known_frame *known_frames; /* a cache of unwinding rules, by return address */
};

void symbolizer_destroy(struct symbolizer *symbolizer);

/* Notes that a new chunk or snapshot has begun, so that each address is named again. */
void symbolizer_begin_part(struct symbolizer *symbolizer);
/* Looks up the deferred names, and passes them to the receiver. */
void symbolizer_complete(struct symbolizer *symbolizer);
/* Estimates how many bytes of names symbolizer_complete() would add to the trace now. */
uint64_t symbolizer_owed_bytes(const struct symbolizer *symbolizer);

/*
 * Drops the mappings that no event after the time `horizon` can need, and returns the result of
 * address_spaces_sweep(). If many files are open, it also closes those that no region uses any
 * more. Call it only between events.
 */
size_t symbolizer_sweep(struct symbolizer *symbolizer, uint64_t horizon);

/*
 * Finds the name of one address of the kernel or of the process in `view`, and passes it to the
 * receiver. A return address is named by the call before it, since it may lie just past the end of
 * its function. Returns whether the address is in one of the process's executable mappings.
 */
bool symbolizer_name(struct symbolizer *symbolizer, struct address_space_view *view,
		     uint64_t address, bool is_return_address);

/*
 * Unwinds a user stack of the process in `view` into `ret`, and names each frame. Returns false if
 * the stack is incomplete because a mapping or its file was gone before the recorder could read it.
 * The caller counts such a stack as lost.
 */
bool symbolizer_unwind(struct symbolizer *symbolizer, struct address_space_view *view,
		       struct captured_stack *captured, struct stack *ret);
/*
 * Copies a stack that the kernel has unwound into `ret`, without the frames that tracing itself
 * added, and names each frame. Unless `is_whole`, the stack is marked as incomplete.
 */
void symbolizer_take_kernel_stack(struct symbolizer *symbolizer, const uint64_t *addresses,
				  size_t count, bool is_whole, struct stack *ret);

/* The most bytes that stack_put() writes. */
enum { STACK_ROOM = sizeof(struct stack) };

/* Writes a stack at `at` as a context of a CTF event. Returns the end of what it wrote. */
static inline char *stack_put(char *at, const struct stack *stack)
{
	return mempcpy(mempcpy(at, &stack->count, sizeof(stack->count)), stack->addresses,
		       stack->count * sizeof(*stack->addresses));
}
