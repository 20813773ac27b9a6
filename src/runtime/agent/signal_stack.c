#include "runtime/agent/signal_stack.h"

#include <signal.h>
#include <sys/param.h>

#include "runtime/libweft/scratch.h"
#include "runtime/shm/bare_syscall.h"
#include "runtime/shm/raw_syscalls.h"

static void check(struct thread_row *row)
{
	const struct session *newest = sessions_first();
	stack_t stack = { .ss_flags = SS_DISABLE };
	syscall(SYS_sigaltstack, NULL, &stack);
	row->signal_stack_low = (uintptr_t)stack.ss_sp;
	row->signal_stack_tight = stack.ss_flags & SS_DISABLE ? 0 :
								MIN(stack.ss_size, AGENT_STACK_MAX);
	atomic_signal_fence(memory_order_release);
	row->signal_stack_checked_at = newest;
}

void signal_stack_call(struct hit *hit, struct point *point, struct thread_row *row,
		       point_handler *handle)
{
	if (row->signal_stack_checked_at != sessions_first())
		check(row);
	char *stack = hit->sp - row->signal_stack_low < row->signal_stack_tight ? scratch_take() :
										  NULL;
	// The kernel would take the alternate stack to be unused, and put the next signal's frame
	// on top of this one's.
	uint64_t all = UINT64_MAX, mask;
	if (stack &&
	    syscall(SYS_rt_sigprocmask, (long)SIG_SETMASK, &all, &mask, sizeof(mask)) == 0) {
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
