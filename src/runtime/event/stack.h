/* Call stacks: how rules ask for them, and how traces hold them. libweft shares this header. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { STACK_DEPTH_MAX = 128, STACK_COPY_DEFAULT = 32 << 10, STACK_COPY_MAX = 128 << 10 };

/* The marker that follows the last address of a stack that could not be unwound to its end. */
#define STACK_INCOMPLETE UINT64_MAX

/* The names of the contexts that hold an event's stacks in a trace. */
#define STACK_USER_CONTEXT "callstack_user"
#define STACK_KERNEL_CONTEXT "callstack_kernel"

enum { STACK_USER = 1, STACK_KERNEL = 2, STACK_BOTH = 3 };

/*
 * Which stacks a rule records with its events, and how. All zeros means no stack. The struct has no
 * padding, so it can be compared as bytes.
 */
struct stack_options {
	uint16_t kinds; /* a set of STACK_USER and STACK_KERNEL */
	/* Follow frame pointers instead of copying the user stack. */
	uint16_t by_frame_pointers;
	uint32_t copy_size; /* the most bytes of the user stack to copy, or 0 for the default */
};

static inline uint32_t stack_copy_size(struct stack_options options)
{
	return options.copy_size ? options.copy_size : STACK_COPY_DEFAULT;
}

/*
 * Combines the options of two rules that select one event. The result has the stacks of both rules
 * and the larger copy size. It follows frame pointers only if every rule that wants the user stack
 * does.
 */
static inline void stack_options_merge(struct stack_options *into, struct stack_options other)
{
	if (other.kinds & STACK_USER) {
		bool is_first = !(into->kinds & STACK_USER);
		into->by_frame_pointers = other.by_frame_pointers &&
					  (is_first || into->by_frame_pointers);
		if (is_first || stack_copy_size(other) > stack_copy_size(*into))
			into->copy_size = other.copy_size;
	}
	into->kinds |= other.kinds;
}

/* The code addresses of a call stack, with the innermost frame first. */
struct stack {
	uint32_t count;
	uint64_t addresses[STACK_DEPTH_MAX + 1];
};

/*
 * A walk by frame pointers that begins at any instruction copies this many bytes of the stack,
 * enough to find the caller of a function that has not set up a frame pointer.
 */
enum { LINKED_COPY_SIZE = 256 };

/* The two words at which a frame pointer points. `next` is the caller's frame pointer. */
struct frame_link {
	uint64_t next;
	uint64_t return_address;
};
