/*
 * Captures the stack of the code that emitted an event, for the recorder to unwind. It never
 * faults, even if that code runs on a coroutine's stack or a signal stack.
 */
#pragma once

#include "runtime/event/stack.h"
#include "runtime/libweft/rseq.h"
#include "runtime/libweft/thread.h"

struct stack_capture {
	struct record_stack header;
	/* What goes into the record: the header, and the stack's contents. */
	struct piece pieces[2];
	/* A scratch buffer with the stack's contents, or NULL if they are copied in place. */
	char *scratch;
};

/*
 * Captures the stack of `this_thread.caller` as `options` ask, in at most `room` bytes of a record.
 * The pieces stay valid until stack_release().
 */
void stack_capture(struct stack_capture *capture, struct stack_options options, size_t room);
void stack_release(struct stack_capture *capture);
