#include "trigger/exec_launcher.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

enum { RUNNING_MAX = 32, MESSAGE_MAX = 1 << 20 };

static void warn_of_failure(void)
{
	dprintf(STDERR_FILENO, "weft: warning: cannot run a trigger's program: %s\n",
		strerror(errno));
}

/* A message is the program's path, a NUL, and the program's input. */
static _Noreturn void become_program(const char *message, size_t size)
{
	size_t skipped = strlen(message) + 1;
	int fd = memfd_create("notification", 0);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (fd >= 0 && !file_write(fd, message + skipped, size - skipped, 0) &&
	    dup2(fd, STDIN_FILENO) >= 0 && close(fd) == 0)
		execv(message, (char *[]){ (char *)message, NULL });
	warn_of_failure();
	_exit(127);
}

static _Noreturn void serve(int fd)
{
	// Ctrl-C is for the recorder, which may have more to send.
	sigset_t interrupt;
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_BLOCK, &interrupt, NULL);
	signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	setenv("WEFT_DISABLE", "1", 1);
	char *message = xcalloc(MESSAGE_MAX + 1, 1);
	unsigned running = 0;
	for (ssize_t size; (size = recv(fd, message, MESSAGE_MAX, 0)) > 0;) {
		while (running && waitpid(-1, NULL, running < RUNNING_MAX ? WNOHANG : 0) > 0)
			running--;
		pid_t pid = fork();
		if (pid == 0)
			become_program(message, size);
		if (pid < 0)
			warn_of_failure();
		running += pid > 0;
	}
	_exit(EXIT_SUCCESS);
}

struct error *exec_launcher_start(int *ret_fd)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os(errno, "cannot prepare to run programs");
	setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ MESSAGE_MAX }, sizeof(int));
	// A child that sends no signal when it exits is invisible to a plain waitpid().
	long pid = syscall(SYS_clone, 0L, NULL, NULL, NULL, 0L);
	if (pid == 0) {
		close(ends[0]);
		serve(ends[1]);
	}
	close_indirect(&ends[1]);
	*ret_fd = ends[0];
	return pid < 0 ? error_os(errno, "cannot prepare to run programs") : NULL;
}

bool exec_launcher_run(int fd, const char *program, const struct text *input)
{
	struct iovec parts[] = { { (char *)program, strlen(program) + 1 },
				 { input->data, input->length } };
	return parts[0].iov_len + input->length <= MESSAGE_MAX &&
	       sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = COUNT_OF(parts) },
		       MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}
