/* Call stacks, as rules ask for them and traces hold them. libweft shares this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { STACK_DEPTH_MAX = 128, STACK_COPY_DEFAULT = 32 << 10, STACK_COPY_MAX = 128 << 10 };

/* Follows the last address of a stack that is not whole. */
#define STACK_INCOMPLETE UINT64_MAX

#define STACK_USER_CONTEXT "callstack_user"
#define STACK_KERNEL_CONTEXT "callstack_kernel"

enum { STACK_USER = 1, STACK_KERNEL = 2, STACK_BOTH = 3 };

/* All zeros is no stack. It has no padding. */
struct stack_options {
	uint16_t kinds;
	uint16_t by_frame_pointers;
	uint32_t copy_size; /* or 0 for the default */
};

static inline uint32_t stack_copy_size(struct stack_options options)
{
	return options.copy_size ? options.copy_size : STACK_COPY_DEFAULT;
}

/* For an event that several rules select: the most thorough of each. */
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

/* Innermost first. */
struct stack {
	uint32_t count;
	uint64_t addresses[STACK_DEPTH_MAX + 1];
};

/* What a frame pointer points at. */
struct frame_link {
	uint64_t next;
	uint64_t return_address;
};
