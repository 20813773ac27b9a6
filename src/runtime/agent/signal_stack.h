/*
 * Keeps the agent from overflowing a small alternate signal stack. Near the end of one, the agent
 * works on a stack of its own.
 */
#pragma once

#include "runtime/agent/points.h"

/* More than the agent's deepest chain of calls takes. */
enum { AGENT_STACK_MAX = 12 << 10 };

typedef void point_handler(struct hit *hit, struct point *point, struct thread_row *row);

/* Call this when the calling thread is about to pass `stack_at` to sigaltstack(). */
void signal_stack_note_change(struct thread_row *row, uint64_t sp, uint64_t stack_at);

static always_inline bool tight_stack_has(const struct tight_stack *stack, uint64_t sp)
{
	return sp - stack->low < stack->size;
}

static always_inline bool signal_stack_is_tight(const struct thread_row *row, uint64_t sp)
{
	return tight_stack_has(&row->reported_stack, sp) ||
	       tight_stack_has(&row->requested_stack, sp);
}

/*
 * Returns whether `sp` is known to leave room for the agent. Between sessions the agent does not
 * see a thread change its alternate stack, so it asks again in each.
 */
static always_inline bool signal_stack_has_room(const struct thread_row *row, uint64_t sp)
{
	return row->checked_at == sessions_first() && !signal_stack_is_tight(row, sp);
}

/* Calls `handle`, on another stack if the present one is too small. */
void signal_stack_call(struct hit *hit, struct point *point, struct thread_row *row,
		       point_handler *handle);

/* Calls `handle` on the stack that ends at `top`. This is in stub.c. */
hidden void agent_call_on_stack(struct hit *hit, struct point *point, struct thread_row *row,
				point_handler *handle, void *top);
