#include "runtime/agent/syscall_watch.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

#include "runtime/agent/exec_environment.h"
#include "runtime/agent/libc.h"
#include "runtime/agent/seccomp_filter.h"
#include "runtime/agent/signal_stack.h"
#include "runtime/agent/threads.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

static _Atomic bool has_added_filter;

/* Returns whether the calling thread may report something. */
static bool enter_thread(void)
{
	return thread_row_enter(this_thread_row());
}

static void note_clone(uint64_t flags)
{
	// Such a child has its parent's thread pointer, and so finds its parent's row.
	if (flags & CLONE_VM && !(flags & CLONE_SETTLS) && enter_thread())
		this_thread_row()->sharing |= flags & CLONE_VFORK ? SHARING_VFORK :
								    SHARING_CONCURRENT;
}

static __attribute__((noinline)) void note_exec(struct session *session, uint64_t path_at,
						uint64_t environment)
{
	if (!enter_thread())
		return;
	char path[256] = { 0 };
	memory_read(path, path_at, sizeof(path) - 1);
	session_report(session, REPORT_EXEC, 0, path);
	if (atomic_load(&has_added_filter))
		exec_environment_count_filters(environment);
	exec_environment_hide_agent(this_thread_row(), environment);
}

static void note_failed_exec(struct session *session)
{
	if (!enter_thread())
		return;
	session_report(session, REPORT_EXEC_FAILED, 0, NULL);
	exec_environment_restore(this_thread_row());
}

/* The child has called exec or ended by now, if it was that of a vfork. */
static void note_return_from_spawn(void)
{
	this_thread_row()->sharing &= ~SHARING_VFORK;
	exec_environment_restore(this_thread_row());
}

/* Ends all tracing in this process, before that could get it killed. */
static void stop_for_good(void)
{
	bool may_report = enter_thread();
	for (struct session *session = sessions_first(); session && may_report;
	     session = session->next)
		if (session_is_live(session))
			session_report(session, REPORT_CONFINED, 0, NULL);
	libc_forbid_syscalls();
}

static bool reads_counters(void)
{
	for (const struct session *session = sessions_first(); session; session = session->next)
		for (int mode = 0; mode < BUFFER_MODES; mode++)
			if (session->links[mode].attachment &&
			    session->links[mode].attachment->counter_count)
				return true;
	return false;
}

static __attribute__((noinline)) void note_filter(uint64_t program_at)
{
	// Libraries pass NULL to learn what the kernel supports.
	if (!program_at)
		return;
	struct sock_fprog program;
	char *code = scratch_take();
	bool is_harmless = code &&
			   memory_read(&program, program_at, sizeof(program)) == sizeof(program) &&
			   program.len <= BPF_MAXINSNS;
	size_t size = is_harmless ? program.len * sizeof(struct sock_filter) : 0;
	is_harmless =
		is_harmless && memory_read(code, (uintptr_t)program.filter, size) == size &&
		seccomp_filter_allows_agent((const void *)code, program.len, reads_counters());
	if (code)
		scratch_return(code);
	atomic_store(&has_added_filter, true);
	if (!is_harmless)
		stop_for_good();
}

static void note_prctl(const struct hit *hit)
{
	int option = (int)hit->di;
	if (option == PR_SET_SECCOMP && hit->si == SECCOMP_MODE_FILTER)
		note_filter(hit->dx);
	else if ((option == PR_SET_SECCOMP && hit->si == SECCOMP_MODE_STRICT) ||
		 (option == PR_SET_SYSCALL_USER_DISPATCH && hit->si != PR_SYS_DISPATCH_OFF) ||
		 (option == PR_SET_TSC && (int)hit->si == PR_TSC_SIGSEGV))
		stop_for_good();
}

void syscall_watch_check_thread(void)
{
	// Without the processor's counter, reading the clock raises SIGSEGV.
	int mode = PR_TSC_ENABLE;
	syscall(SYS_prctl, (long)PR_GET_TSC, &mode, 0L, 0L, 0L);
	if (mode != PR_TSC_ENABLE)
		stop_for_good();
}

static void before_syscall(struct session *session, const struct hit *hit)
{
	uint64_t flags = 0;
	switch ((uint32_t)hit->ax) {
	case SYS_vfork:
		note_clone(CLONE_VM | CLONE_VFORK);
		break;
	case SYS_clone:
		note_clone(hit->di);
		break;
	case SYS_clone3:
		memory_read(&flags, hit->di, sizeof(flags));
		note_clone(flags);
		break;
	case SYS_execve:
		note_exec(session, hit->di, hit->dx);
		break;
	case SYS_execveat:
		note_exec(session, hit->si, hit->r10);
		break;
	case SYS_sigaltstack:
		signal_stack_note_change(this_thread_row(), hit->sp, hit->di);
		break;
	case SYS_prctl:
		note_prctl(hit);
		break;
	case SYS_seccomp:
		if ((uint32_t)hit->di == SECCOMP_SET_MODE_FILTER)
			note_filter(hit->dx);
		else if ((uint32_t)hit->di == SECCOMP_SET_MODE_STRICT && !(uint32_t)hit->si)
			stop_for_good();
		break;
	default:
		break;
	}
}

void syscall_watch(const struct action *action, const struct hit *hit)
{
	if (action->use.role == USE_BEFORE_SYSCALL)
		before_syscall(action->session, hit);
	else if (action->use.role == USE_AFTER_EXEC)
		note_failed_exec(action->session);
	else if (action->use.role == USE_AFTER_SPAWN && hit->ax)
		note_return_from_spawn();
}
