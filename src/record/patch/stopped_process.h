/*
 * Stops all the threads of a process with ptrace, and lets them go again, so that the program
 * notices as little as it can: no signal is lost or added, and a wait that the stop has interrupted
 * goes on. All of this holds too if the recorder is killed meanwhile, apart from the instant before
 * a wait has been mended.
 *
 * One thread must make all the calls for a process, apart from process_collect_killed().
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/error.h"

struct stopped_thread {
	pid_t tid;
	bool is_stopped;
	struct user_regs_struct registers; /* as they will be when the thread goes on */
};

struct stopped_process {
	pid_t pid;
	bool is_child; /* the recorder must not collect the process's exit status */
	struct stopped_thread *threads; /* at least one, once the process is stopped */
	size_t count;
	int memory_fd;	     /* the process's /proc/PID/mem */
	uint64_t stopped_at; /* when its first thread was asked to stop, or 0 */
};

/*
 * Stops a running process. The caller releases it after a failure too, and must then end its own
 * thread, which is the only way to let go of a thread that would not stop. The error's code is
 * ESRCH if the process has ended, or may have executed a program.
 */
struct error *process_stop(pid_t pid, struct stopped_process *ret);

/* Arranges to stop a child that is about to exec. Continue with process_await_exec(). */
struct error *process_stop_at_exec(pid_t pid, struct stopped_process *ret);
/* Waits until the child is before its new program's first instruction. Returns false if it ends. */
bool process_await_exec(struct stopped_process *process);

/* Returns whether a process that process_stop() has stopped has been killed since. */
bool process_was_killed(const struct stopped_process *process);

void process_release(struct stopped_process *process);

/*
 * Collects those of a process's stopped threads that have been killed. Another thread must call
 * this now and then while the functions here run, since they can block until it does: the kernel
 * neither reports the first thread's end nor finishes an exec while such threads remain.
 */
void process_collect_killed(pid_t pid);

/* Returns whether a stopped thread uses syscall user dispatch. Only Linux 6.4 and later can tell.
 */
bool thread_intercepts_syscalls(pid_t tid);

/*
 * Makes the functions below take an exec for the thread's end. A thread that is yet to stop cannot
 * have this: after an exec that changes its id, it would obey nothing until its status was
 * collected.
 */
void thread_watch_for_exec(pid_t tid);

/*
 * Lets a stopped thread run to its next entry to or exit from a system call. Returns false if it
 * has ended.
 */
bool thread_run_to_syscall(const struct stopped_process *process, pid_t tid);
/* Lets a stopped thread run until it is about to get `signal`. Returns false if it has ended. */
bool thread_run_to_signal(const struct stopped_process *process, pid_t tid, int signal);
/* Brings a thread from such a stop back to an ordinary one. Returns false if it has ended. */
bool thread_stop_again(const struct stopped_process *process, pid_t tid);

/* These copy from and to the process's memory. They return false and set errno unless they copy
 * all. */
bool process_peek(const struct stopped_process *process, uint64_t address, void *into, size_t size);
bool process_poke(const struct stopped_process *process, uint64_t address, const void *from,
		  size_t size);
