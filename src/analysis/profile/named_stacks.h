/* The stacks of a trace's events, with their names. */
#pragma once

#include "ctf/read/reader.h"
#include "runtime/event/stack.h"

#define INCOMPLETE_FRAME "[incomplete]"

/* What is not known is NULL, or 0. */
struct named_frame {
	uint64_t address;
	const char *function;
	uint64_t offset; /* in the function, or without one in the object */
	const char *object;
	const char *file;
	unsigned line;
	bool is_inlined; /* into the next, which has the same address */
};

struct named_stack {
	const struct named_frame *frames; /* innermost first */
	size_t count;
	bool is_incomplete;
};

/* Set the first two members, and zero the rest. */
struct stack_reader {
	const struct reader *reader;
	bool keeps_mangling;
	struct map demangled_names;
	struct text frames;
};

void stack_reader_destroy(struct stack_reader *stacks);

/* Whether an event has it as its pid or tid. */
static inline bool context_is_thread_id(const struct field *context)
{
	return strcmp(context->name, "vpid") == 0 || strcmp(context->name, "vtid") == 0;
}

/* STACK_USER, STACK_KERNEL, or 0 if a context is no stack. */
unsigned context_stack_kind(const struct field *context);

/* One with any frames. */
bool event_has_stack(const struct event *event);

/* It holds until the next call. False if the trace has no such context. */
bool stack_read(struct stack_reader *stacks, const struct event *event, unsigned kind,
		struct named_stack *ret);

/* Its function, or else its object and offset, or else its address. */
void frame_describe(struct text *out, const struct named_frame *frame);
/* All of an event's frames, from the innermost, with a separator between them. */
void stacks_describe(struct text *out, struct stack_reader *stacks, const struct event *event,
		     const char *separator);
