/*
 * Gives every kind of source each number from FIRST on, in rounds, until its input ends. Some
 * rounds are played by a new thread or process. It prints how many it played.
 * Usage: soak PAUSE_US EXTRAS, where so many threads come and go before the first round.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

#define TRACEPOINT_DEFINE
#define TRACEPOINT_CREATE_PROBES
#include "provider_of_kinds.h"

enum { FIRST = 100000 };

WEFT_EVENT(soak, item, WEFT_I64(n), WEFT_STRING(word));
WEFT_SPAN(soak, job, WEFT_I64(n));
WEFT_EVENT(extra, passed);

static int null_fd;

__attribute__((noinline)) long probed(long n)
{
	__asm__ volatile("" : "+r"(n));
	return n;
}

__attribute__((noinline)) long paired(long n)
{
	__asm__ volatile("nop" : "+r"(n));
	return n;
}

static void *play(void *argument)
{
	long n = (long)argument;
	weft_scope(soak, job, n);
	weft_trace(soak, item, n, n % 2 ? "odd" : "even");
	weft_tracef("%ld", n);
	tracepoint(kinds, tick, n);
	syscall(SYS_lseek, null_fd, n, SEEK_SET);
	siginfo_t info = { .si_signo = SIGWINCH, .si_errno = (int)n, .si_code = SI_QUEUE };
	syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGWINCH, &info);
	return NULL;
}

static void *pass(void *unused)
{
	weft_trace(extra, passed);
	return unused;
}

static void run_thread(void *(*run)(void *), long n)
{
	pthread_t thread;
	check(pthread_create(&thread, NULL, run, (void *)n) == 0);
	check(pthread_join(thread, NULL) == 0);
}

static void play_in_child(long n)
{
	pid_t child = fork();
	if (child == 0)
		_exit(play((void *)n) != NULL);
	int status;
	check(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
	check(argc == 3 && (null_fd = open("/dev/null", O_RDONLY)) >= 0);
	check(write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &(char){ 0 }, 1) == 1);
	for (long left = number(argv[2]); left; left--)
		run_thread(pass, 0);
	check(write(STDOUT_FILENO, "\n", 1) == 1);
	long n = FIRST;
	for (; poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) == 0; n++) {
		// Not in a child, which an old kernel can leave without these probes for a moment.
		DTRACE_PROBE1(soak, marker, n);
		check(probed(n) == n && paired(n) == n);
		// So many threads that the store of their names is full within minutes.
		if (n % 50 == 7)
			play_in_child(n);
		else if (n % 2)
			run_thread(play, n);
		else
			play((void *)n);
		usleep(number(argv[1]));
	}
	printf("%ld\n", n - FIRST);
	return 0;
}
