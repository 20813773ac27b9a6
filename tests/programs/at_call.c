/*
 * Sends a process a signal as it enters its Nth system call, of those that can change something.
 * Usage: at_call SIGNAL N REPORT (-p PID | COMMAND...)
 *
 * A COMMAND keeps this process's id. REPORT is created once the counting has begun, and gets the
 * count when the signal has been sent or the process has ended. With -DONLY_PATCHING, only the
 * calls that can change another process count, and with -DONLY_PTRACE, only ptrace().
 */
#include <dirent.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

static bool is_step(pid_t thread)
{
	static const unsigned long idle[] = { SYS_read,	   SYS_newfstatat, SYS_getdents64,
					      SYS_lseek,   SYS_brk,	   SYS_mprotect,
					      SYS_geteuid, SYS_close,	   SYS_pread64,
					      SYS_getpid,  SYS_prlimit64 };
	struct __ptrace_syscall_info info = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof(info), &info);
#ifdef ONLY_PATCHING
	if (info.entry.nr != SYS_ptrace && info.entry.nr != SYS_pwrite64)
		return false;
#elif defined(ONLY_PTRACE)
	if (info.entry.nr != SYS_ptrace)
		return false;
#endif
	for (size_t i = 0; i < sizeof(idle) / sizeof(*idle); i++)
		if (info.entry.nr == idle[i])
			return false;
	return info.op == PTRACE_SYSCALL_INFO_ENTRY;
}

static void seize(pid_t pid)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *threads = opendir(path);
	check(threads);
	for (struct dirent *entry; (entry = readdir(threads));) {
		long thread = number(entry->d_name);
		if (!thread)
			continue;
		check(!ptrace(PTRACE_SEIZE, thread, 0,
			      PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE));
		check(!ptrace(PTRACE_INTERRUPT, thread, 0, 0));
	}
	closedir(threads);
}

static int follow(pid_t pid, char **argv, int ready_fd)
{
	seize(pid);
	FILE *report = fopen(argv[3], "w");
	check(report);
	close(ready_fd);
	long steps = 0;
	int status;
	for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;) {
		bool is_call = WIFSTOPPED(status) && WSTOPSIG(status) == (SIGTRAP | 0x80);
		if (is_call && is_step(thread) && ++steps == number(argv[2])) {
			kill(pid, (int)number(argv[1]));
			break;
		}
		ptrace(PTRACE_SYSCALL, thread, 0, is_call || status >> 16 ? 0L : WSTOPSIG(status));
	}
	fprintf(report, "%ld\n", steps);
	return fclose(report);
}

int main(int argc, char **argv)
{
	check(argc >= 5);
	if (is(argv[4], "-p"))
		return follow((pid_t)number(argv[5]), argv, -1);

	// The follower must not be the command's child, nor hold its pipes.
	pid_t self = getpid();
	int ready[2];
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	check(pipe(ready) == 0);
	if (fork() == 0) {
		close_range(0, 2, 0);
		_exit(fork() ? 0 : follow(self, argv, ready[1]));
	}
	close(ready[1]);
	check(wait(NULL) > 0 && read(ready[0], &(char){ 0 }, 1) == 0);
	close(ready[0]);
	execv(argv[4], argv + 4);
	return 70;
}
