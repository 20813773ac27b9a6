/* Emits 100 ticks, and begins or ends in the way that its argument names. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

WEFT_EVENT(test, tick, WEFT_U64(n));
WEFT_EVENT(life, stage, WEFT_STRING(name), WEFT_I32(pid));

/* As early as libweft's own, and so before it in a static link. */
__attribute__((constructor(101))) static void begin(void)
{
	weft_trace(life, stage, "constructor", getpid());
}

__attribute__((destructor(101))) static void end(void)
{
	weft_trace(life, stage, "destructor", getpid());
}

static void *print_for_ever(void *unused)
{
	static const char noise[4096] = { [0 ... 4095] = 'x' };
	for (;;)
		for (int fd = 0; fd < 3; fd++)
			if (write(fd, noise, sizeof(noise)) > 0)
				_exit(71);
	return unused;
}

/* A thread goes on printing to the closed standard descriptors. */
static void close_and_print(void)
{
	for (int fd = 0; fd < 3; fd++)
		close(fd);
	pthread_t thread;
	check(pthread_create(&thread, NULL, print_for_ever, NULL) == 0);
	usleep(10000);
}

static void become_daemon(void)
{
	for (int i = 0; i < 2; i++) {
		if (fork())
			_exit(0);
		setsid();
	}
	check(chdir("/") == 0 && clearenv() == 0);
	for (int fd = 0; fd < 1024; fd++)
		close(fd);
	usleep(300000);
	// Descriptors that a tracer had kept would now be the program's.
	for (int fd = 0; fd < 16; fd++)
		check(open("/dev/null", O_RDONLY) == fd);
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";
	if (is(way, "daemon"))
		become_daemon();
	if (is(way, "noisy"))
		close_and_print();
	// Behind libc's back, so that no fork handler runs.
	if (is(way, "clone") && syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
		_exit(wait(NULL) < 0);
	weft_trace(life, stage, "main", (int32_t)syscall(SYS_getpid));
	for (int n = 0; n < 100; n++)
		weft_trace(test, tick, n);

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	if (is(way, "_exit"))
		_exit(3);
	if (is(way, "crash"))
		raise(SIGSEGV);
	if (is(way, "kill"))
		raise(SIGKILL);
	return 0;
}
