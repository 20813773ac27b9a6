#include "record/patch/stopped_process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "base/map.h"
#include "base/units.h"
#include "target/patchable.h"

/* How long a thread may take to stop. One that waits for a disk or a vfork cannot. */
#define STOP_TIMEOUT (2 * NS_PER_S)
/* How long other recorders may keep the process stopped before this one has its turn. */
#define TURN_TIMEOUT (10 * NS_PER_S)
#define SPIN_TIME NS_PER_MS
#define TRACE_OPTIONS ((long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC))

/* With this result, the kernel repeats a system call unless a signal handler runs. */
enum { ERESTARTNOHAND = 514, SYSCALL_STOP = SIGTRAP | 0x80 };

enum stop {
	STOP_NOT_YET,
	STOP_ENDED,
	STOP_ORDINARY,
	STOP_AT_SYSCALL,
	STOP_AT_EXEC,
	STOP_FOR_SIGNAL
};

/*
 * Finds why a thread has stopped. The status is only looked at, and never collected: if the
 * recorder died after collecting it, the kernel would drop the signal that the thread stopped for.
 */
static enum stop check_thread(const struct stopped_process *process, pid_t tid, bool waits,
			      int *ret_signal)
{
	siginfo_t info = { 0 };
	int flags = WEXITED | WSTOPPED | WNOWAIT | __WALL | (waits ? 0 : WNOHANG);
	*ret_signal = 0;
	if (TEMP_FAILURE_RETRY(waitid(P_PID, tid, &info, flags)) < 0)
		return STOP_ENDED;
	if (!info.si_pid)
		return STOP_NOT_YET;
	if (info.si_code != CLD_TRAPPED) {
		// The real parent learns of the end only once the tracer has collected it.
		if (!process->is_child)
			waitpid(tid, NULL, __WALL | WNOHANG);
		return STOP_ENDED;
	}
	if (info.si_status >> 8)
		return info.si_status >> 8 == PTRACE_EVENT_EXEC ? STOP_AT_EXEC : STOP_ORDINARY;
	if (info.si_status == SYSCALL_STOP)
		return STOP_AT_SYSCALL;
	*ret_signal = info.si_status;
	return STOP_FOR_SIGNAL;
}

/*
 * Waits for a thread that has been let run. A thread that executes a program counts as ended, since
 * its old registers must never be given to a program with other privileges. This is the only place
 * where the caller's thread can be cancelled.
 */
static enum stop await_thread(const struct stopped_process *process, pid_t tid, int *ret_signal)
{
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state);
	enum stop stop = check_thread(process, tid, true, ret_signal);
	pthread_setcancelstate(state, NULL);
	return stop == STOP_AT_EXEC ? STOP_ENDED : stop;
}

/* Lets a thread go on, with `signal` if that is not 0, and stops it before it runs any code. */
static void interrupt_again(pid_t tid, int signal)
{
	ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
	ptrace(PTRACE_CONT, tid, 0L, (long)signal);
}

bool thread_stop_again(const struct stopped_process *process, pid_t tid)
{
	enum stop stop;
	int signal = 0;
	do
		interrupt_again(tid, signal);
	while ((stop = await_thread(process, tid, &signal)) > STOP_ORDINARY);
	return stop == STOP_ORDINARY;
}

void thread_watch_for_exec(pid_t tid)
{
	ptrace(PTRACE_SETOPTIONS, tid, 0L, TRACE_OPTIONS);
}

bool thread_intercepts_syscalls(pid_t tid)
{
	enum { GET_SYSCALL_USER_DISPATCH_CONFIG = 0x4211 };
	struct {
		uint64_t mode, selector, offset, length;
	} configuration = { 0 };
	syscall(SYS_ptrace, (long)GET_SYSCALL_USER_DISPATCH_CONFIG, (long)tid,
		sizeof(configuration), &configuration);
	return configuration.mode;
}

bool thread_run_to_syscall(const struct stopped_process *process, pid_t tid)
{
	enum stop stop;
	int signal = 0;
	do
		ptrace(PTRACE_SYSCALL, tid, 0L, (long)signal);
	while ((stop = await_thread(process, tid, &signal)) != STOP_ENDED &&
	       stop != STOP_AT_SYSCALL);
	return stop == STOP_AT_SYSCALL;
}

bool thread_run_to_signal(const struct stopped_process *process, pid_t tid, int signal)
{
	int other = 0;
	do
		ptrace(PTRACE_CONT, tid, 0L, (long)other);
	while (await_thread(process, tid, &other) != STOP_ENDED && other != signal);
	return other == signal;
}

/* Returns whether a call fails with EINTR after a stop, although it could simply be made again. */
static bool can_be_repeated(uint64_t number)
{
	enum { CALL_IO_URING_ENTER = 426, CALL_EPOLL_PWAIT2 = 441 };
	static const uint16_t calls[] = {
		SYS_epoll_wait, SYS_epoll_pwait, CALL_EPOLL_PWAIT2, SYS_rt_sigtimedwait,
		SYS_semop,	SYS_semtimedop,	 SYS_io_getevents,  CALL_IO_URING_ENTER,
		SYS_accept,	SYS_accept4,	 SYS_connect,	    SYS_read,
		SYS_readv,	SYS_recvfrom,	 SYS_recvmsg,	    SYS_recvmmsg,
		SYS_write,	SYS_writev,	 SYS_sendto,	    SYS_sendmsg,
		SYS_sendmmsg,	SYS_sendfile,	 SYS_splice,
	};
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (calls[i] == number)
			return true;
	return false;
}

/* Reads a thread's registers, and makes it repeat a wait that the stop has made fail. */
static bool take_registers(struct stopped_thread *thread)
{
	struct user_regs_struct *registers = &thread->registers;
	if (ptrace(PTRACE_GETREGS, thread->tid, 0L, registers) < 0)
		return false;
	if ((int64_t)registers->rax == -EINTR && can_be_repeated(registers->orig_rax)) {
		registers->rax = -ERESTARTNOHAND;
		ptrace(PTRACE_SETREGS, thread->tid, 0L, registers);
	}
	return true;
}

static bool has_ended(pid_t pid, uint32_t tid)
{
	scoped_free char *status = file_read_system("/proc/%d/task/%u/status", pid, tid);
	return !status || strstr(status, "\nState:\tZ") || strstr(status, "\nState:\tX");
}

static struct error *refusal_error(pid_t pid, int code)
{
	struct error *err = error_os(code, "cannot attach to process %d", pid);
	return code == EPERM ?
		       error_advise(err, "it must be your own, not be under a debugger, and "
					 "be allowed by kernel.yama.ptrace_scope") :
		       err;
}

/*
 * Returns 0 or an errno. A thread can have only one tracer, so this waits for any other recorder.
 * They all take the threads in the same order, and so cannot wait for each other.
 */
static int seize(pid_t pid, pid_t tid)
{
	enum { UNEXPLAINED_MAX = 5 };
	uint64_t began = clock_ns(CLOCK_MONOTONIC);
	for (int unexplained = 0; ptrace(PTRACE_SEIZE, tid, 0L, (long)PTRACE_O_TRACESYSGOOD) < 0;) {
		int code = errno;
		if (has_ended(pid, tid))
			return ESRCH;
		// Another recorder may have let go just now.
		enum tracer tracer = thread_tracer(tid);
		unexplained += tracer == TRACER_NONE;
		if (code != EPERM || tracer == TRACER_DEBUGGER || unexplained == UNEXPLAINED_MAX ||
		    clock_ns(CLOCK_MONOTONIC) - began > TURN_TIMEOUT)
			return code;
		usleep(200);
	}
	return 0;
}

/* Asks each thread that is not yet in `seen` to stop. */
static struct error *interrupt_new_threads(struct stopped_process *process, struct map *seen)
{
	scoped_free char *path = xasprintf("/proc/%d/task", process->pid);
	scoped_dir DIR *listing = dir_open(AT_FDCWD, path);
	for (uint32_t tid; (tid = dir_next_id(listing));) {
		if (map_put(seen, tid, seen))
			continue;
		int code = seize(process->pid, (pid_t)tid);
		if (code == ESRCH)
			continue;
		if (code)
			return refusal_error(process->pid, code);
		if (!process->stopped_at)
			process->stopped_at = clock_ns(CLOCK_MONOTONIC);
		ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
		*array_push(process->threads, process->count) =
			(struct stopped_thread){ .tid = (pid_t)tid };
	}
	return NULL;
}

/* Notes which threads have stopped, and drops those that have ended. Returns whether all have. */
static bool collect_stops(struct stopped_process *process)
{
	bool are_all_stopped = true;
	size_t kept = 0;
	for (struct stopped_thread *thread = process->threads;
	     thread < process->threads + process->count; thread++) {
		int signal = 0;
		enum stop stop = thread->is_stopped ?
					 STOP_ORDINARY :
					 check_thread(process, thread->tid, false, &signal);
		if (stop > STOP_ORDINARY) {
			// The signal may be one that the program ignores, and must not end a wait.
			take_registers(thread);
			interrupt_again(thread->tid, signal);
		}
		if (stop == STOP_ORDINARY && !thread->is_stopped)
			thread->is_stopped = take_registers(thread);
		are_all_stopped &= stop == STOP_ENDED || thread->is_stopped;
		if (stop != STOP_ENDED)
			process->threads[kept++] = *thread;
	}
	process->count = kept;
	return are_all_stopped;
}

/*
 * An exec by another thread than the first kills the first, and takes over its id. So what was
 * learnt of that id, be it the registers or the thread's end, may no longer hold.
 */
static bool confirm_first_thread(struct stopped_process *process)
{
	for (size_t i = 0; i < process->count; i++)
		if (process->threads[i].tid == process->pid)
			return take_registers(&process->threads[i]);
	return has_ended(process->pid, process->pid);
}

static struct error *open_memory(struct stopped_process *process)
{
	if (!process->count)
		return refusal_error(process->pid, ESRCH);
	scoped_free char *path = xasprintf("/proc/%d/mem", process->threads->tid);
	process->memory_fd = open(path, O_RDWR | O_CLOEXEC);
	return process->memory_fd < 0 ?
		       refusal_error(process->pid, errno == ENOENT ? ESRCH : errno) :
		       NULL;
}

struct error *process_stop(pid_t pid, struct stopped_process *ret)
{
	*ret = (struct stopped_process){ pid, .memory_fd = -1 };
	struct map seen = { 0 };
	struct error *err = NULL;
	// Threads can begin until all that could create them have stopped.
	for (size_t known = SIZE_MAX; !err && known != seen.count;) {
		known = seen.count;
		err = interrupt_new_threads(ret, &seen);
		uint64_t began = clock_ns(CLOCK_MONOTONIC);
		for (uint64_t waited; !collect_stops(ret);) {
			if ((waited = clock_ns(CLOCK_MONOTONIC) - began) > STOP_TIMEOUT) {
				error_keep_first(
					&err,
					error_new(
						"a thread of process %d would not stop; it may be "
						"waiting for a disk",
						pid));
				break;
			}
			if (waited < SPIN_TIME)
				sched_yield();
			else
				usleep(50);
		}
	}
	map_destroy(&seen, NULL);
	if (!err && !confirm_first_thread(ret))
		err = refusal_error(pid, ESRCH);
	return err ? err : open_memory(ret);
}

struct error *process_stop_at_exec(pid_t pid, struct stopped_process *ret)
{
	*ret = (struct stopped_process){ pid, true, .memory_fd = -1 };
	if (ptrace(PTRACE_SEIZE, pid, 0L, TRACE_OPTIONS) < 0)
		return error_os(errno, "cannot get into a static program without ptrace");
	*array_push(ret->threads, ret->count) = (struct stopped_thread){ .tid = pid };
	return NULL;
}

bool process_await_exec(struct stopped_process *process)
{
	enum stop stop;
	int signal;
	while ((stop = check_thread(process, process->pid, true, &signal)) != STOP_ENDED &&
	       stop != STOP_AT_EXEC)
		ptrace(PTRACE_CONT, process->pid, 0L, (long)signal);
	// At that stop the exec has yet to return, and would overwrite a register.
	process->threads->is_stopped = stop == STOP_AT_EXEC &&
				       thread_stop_again(process, process->pid) &&
				       take_registers(process->threads);
	struct error *err = process->threads->is_stopped ? open_memory(process) : NULL;
	error_destroy(err);
	return process->memory_fd >= 0;
}

bool process_was_killed(const struct stopped_process *process)
{
	struct user_regs_struct registers;
	return ptrace(PTRACE_GETREGS, process->threads->tid, 0L, &registers) < 0;
}

void process_release(struct stopped_process *process)
{
	for (size_t i = 0; i < process->count; i++)
		// A thread that has been killed meanwhile must be collected instead.
		if (ptrace(PTRACE_DETACH, process->threads[i].tid, 0L, 0L) < 0)
			check_thread(process, process->threads[i].tid, false, &(int){ 0 });
	free(process->threads);
	close_indirect(&process->memory_fd);
	*process = (struct stopped_process){ .memory_fd = -1 };
}

void process_collect_killed(pid_t pid)
{
	scoped_free char *path = xasprintf("/proc/%d/task", pid);
	scoped_dir DIR *listing = dir_open(AT_FDCWD, path);
	for (uint32_t tid; (tid = dir_next_id(listing));)
		if (tid != (uint32_t)pid)
			check_thread(&(struct stopped_process){ .pid = pid }, (pid_t)tid, false,
				     &(int){ 0 });
}

bool process_peek(const struct stopped_process *process, uint64_t address, void *into, size_t size)
{
	errno = EIO;
	return pread(process->memory_fd, into, size, (off_t)address) == (ssize_t)size;
}

bool process_poke(const struct stopped_process *process, uint64_t address, const void *from,
		  size_t size)
{
	errno = EIO;
	return pwrite(process->memory_fd, from, size, (off_t)address) == (ssize_t)size;
}
