/* Captures the stack of the code that called libweft. It never faults, whatever that runs on. */
#pragma once

#include "runtime/event/stack.h"
#include "runtime/libweft/rseq.h"
#include "runtime/libweft/thread.h"

struct stack_capture {
	struct record_stack header;
	struct piece pieces[2]; /* the header, and what follows it */
	char *scratch;
};

/* It takes at most room bytes, and holds until it is released. */
void stack_capture(struct stack_capture *capture, struct stack_options options, size_t room);
void stack_release(struct stack_capture *capture);
