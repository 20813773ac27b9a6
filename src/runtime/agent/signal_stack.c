#include "runtime/agent/signal_stack.h"

#include <signal.h>
#include <sys/param.h>

#include "runtime/agent/libc.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/agent_request.h"
#include "runtime/shm/bare_syscall.h"
#include "runtime/shm/raw_syscalls.h"

/*
 * A stack that seems to be disabled stays known. The kernel hides one with SS_AUTODISARM while it
 * is in use, and taking a stack for tight when it is not only costs time.
 */
static void note_stack(struct tight_stack *known, const stack_t *stack)
{
	if (!(stack->ss_flags & SS_DISABLE))
		*known = (struct tight_stack){ (uintptr_t)stack->ss_sp,
					       MIN(stack->ss_size, AGENT_STACK_MAX) };
	atomic_signal_fence(memory_order_release);
}

static void ask_kernel(struct thread_row *row)
{
	stack_t present = { .ss_flags = SS_DISABLE };
	syscall(SYS_sigaltstack, NULL, &present);
	note_stack(&row->reported_stack, &present);
}

void signal_stack_note_change(struct thread_row *row, uint64_t sp, uint64_t stack_at)
{
	stack_t stack;
	if (!stack_at || memory_read(&stack, stack_at, sizeof(stack)) != sizeof(stack))
		return;
	// The previous request is about to be forgotten, and may be the stack in force.
	if (tight_stack_has(&row->requested_stack, sp))
		row->reported_stack = row->requested_stack;
	ask_kernel(row);
	note_stack(&row->requested_stack, &stack);
}

void signal_stack_call(struct hit *hit, struct point *point, struct thread_row *row,
		       point_handler *handle)
{
	if (row->checked_at != sessions_first()) {
		ask_kernel(row);
		row->checked_at = sessions_first();
	}
	char *stack = signal_stack_is_tight(row, hit->sp) ? scratch_take() : NULL;
	// The kernel would take the alternate stack to be unused, and put the next signal's frame
	// on top of this one's.
	uint64_t all = ~(UINT64_C(1) << (BORROWER_SIGNAL - 1)), mask;
	if (stack && syscall(SYS_rt_sigprocmask, (long)SIG_BLOCK, &all, &mask, sizeof(mask)) == 0) {
		agent_call_on_stack(hit, point, row, handle, stack + SCRATCH_SIZE / 16 * 16);
		// The handler may have forbidden the agent's system calls, before a filter is
		// installed.
		bare_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof(mask), 0, 0);
	} else {
		handle(hit, point, row);
	}
	if (stack)
		scratch_return(stack);
}
