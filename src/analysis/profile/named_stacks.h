/*
 * Turns the addresses in an event's stacks into frames with function, file and object names. The
 * names come from the trace's sidecar files, so the traced binaries are not needed.
 */
#pragma once

#include "ctf/read/reader.h"
#include "runtime/event/stack.h"

/* The frame that stands for the outer part of a stack which could not be unwound. */
#define INCOMPLETE_FRAME "[incomplete]"

/* One frame of a stack. A member that is not known is NULL or 0. */
struct named_frame {
	uint64_t address;
	const char *function;
	/*
	 * The bytes from the start of `function` to `address` or, if `function` is NULL, from the
	 * start of `object`.
	 */
	uint64_t offset;
	const char *object; /* the path of the executable or library */
	const char *file;
	unsigned line;
	/* The function was inlined into the next frame, which has the same address. */
	bool is_inlined;
};

struct named_stack {
	const struct named_frame *frames; /* innermost first */
	size_t count;
	bool is_incomplete; /* the outermost frames are missing */
};

/* The caches for reading stacks. Set `reader` and `keeps_mangling`, and zero the rest. */
struct stack_reader {
	const struct reader *reader;
	bool keeps_mangling;
	struct map demangled_names; /* demangled names, by the address of the mangled name */
	struct text frames;	    /* the storage for the latest result of stack_read() */
};

void stack_reader_destroy(struct stack_reader *stacks);

/* Returns whether a context is vpid or vtid, which an event also has as its `pid` or `tid`. */
static inline bool context_is_thread_id(const struct field *context)
{
	return strcmp(context->name, "vpid") == 0 || strcmp(context->name, "vtid") == 0;
}

/*
 * Returns STACK_USER if `context` holds an event's user stack, STACK_KERNEL if it holds the kernel
 * stack, and otherwise 0.
 */
unsigned context_stack_kind(const struct field *context);

/* Returns whether `event` has a user or a kernel stack that is not empty. */
bool event_has_stack(const struct event *event);

/*
 * Reads the stack of `event` that `kind` names, STACK_USER or STACK_KERNEL, into `ret`, which is
 * valid until the next call. Returns false, and an empty stack, if the event has no such context.
 */
bool stack_read(struct stack_reader *stacks, const struct event *event, unsigned kind,
		struct named_stack *ret);

/* Appends a frame's function name, or else its object and offset, or else its address. */
void frame_describe(struct text *out, const struct named_frame *frame);
/*
 * Appends the kernel and then the user frames of `event`, innermost first, joined by `separator`.
 */
void stacks_describe(struct text *out, struct stack_reader *stacks, const struct event *event,
		     const char *separator);
