/*
 * Starts children in many ways, each of which calls mark() at once. Each argument is a step:
 *
 *	NUMBER	calls mark() with that number
 *	@FIFO	waits until somebody opens that FIFO for writing
 *	WORD	does what the table in run_steps() says
 */
#define _SDT_HAS_SEMAPHORES 1 // NOLINT(bugprone-reserved-identifier): sys/sdt.h reads this name

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/sdt.h>
#include <sys/wait.h>

#include "common.h"

enum { NOBODY = 61001, GRANDCHILDREN = 20, RELAY_MAX = 2000 };

volatile unsigned short family_mark_semaphore __attribute__((section(".probes")));

static char *program;
static char **steps; /* the steps that are still to come */

static void run_steps(void);

__attribute__((noinline)) long mark(long n);

long mark(long n)
{
	if (family_mark_semaphore)
		DTRACE_PROBE1(family, mark, n);
	__asm__ volatile("" : "+r"(n));
	return -n;
}

static int has_breakpoint(void)
{
#ifdef __x86_64__
	return *(volatile uint8_t *)(uintptr_t)mark == 0xcc;
#else
	return *(volatile uint32_t *)(uintptr_t)mark == 0xd42000a0;
#endif
}

static void show(void)
{
	dprintf(STDOUT_FILENO, "breakpoint=%d semaphore=%d\n", has_breakpoint(),
		family_mark_semaphore);
}

static void await_probes(void)
{
	while (!has_breakpoint())
		usleep(1000);
}

static void reap(pid_t child)
{
	int status;
	check(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void mark_in_child(long n)
{
	pid_t child = fork();
	if (!child)
		_exit(mark(n) != -n);
	reap(child);
}

static void exec_in_child(char *n, char **environment, int changes_user)
{
	pid_t child = fork();
	if (!child) {
		check(!changes_user || setuid(NOBODY) == 0);
		check(execve(program, (char *[]){ program, n, NULL }, environment) == 0);
	}
	reap(child);
}

/* The children call mark() with 1 to 6. */
static void start_children(void)
{
	mark_in_child(1);
	// NOLINTBEGIN(clang-analyzer-*): a call in the child of vfork() is what is being tested.
	pid_t child = vfork();
	if (!child)
		_exit(mark(2) != -2);
	// NOLINTEND(clang-analyzer-*)
	reap(child);
	exec_in_child("3", environ, 0);
	exec_in_child("4", (char *[]){ NULL }, 0);
	exec_in_child("5", environ, 1);
	if (!(child = fork()))
		_exit(setuid(NOBODY) || mark(6) != -6);
	reap(child);
}

/* Takes turns with each child on one CPU, which lets the kernel exchange their perf events. */
static void alternate(void)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	check(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	for (long n = 0; n < 2L * GRANDCHILDREN; n += 2) {
		mark_in_child(n);
		mark(n + 1);
	}
}

static void continue_in_child(void)
{
	pid_t child = fork();
	if (!child)
		return;
	reap(child);
	exit(0);
}

static void drop_privileges(void)
{
	check(setuid(NOBODY) == 0);
}

static void continue_after_exec(void)
{
	*--steps = program;
	check(execv(program, steps) == 0);
}

/* The kernel treats this exec as that of a set-user-ID program, on any file system. */
static void continue_as_set_user_id(void)
{
	check(seteuid(NOBODY) == 0);
	continue_after_exec();
}

static void *finish(void *thread_to_join)
{
	check(!thread_to_join || pthread_join(*(pthread_t *)thread_to_join, NULL) == 0);
	run_steps();
	exit(0);
}

static void continue_in_thread(void)
{
	pthread_t thread;
	check(pthread_create(&thread, NULL, finish, NULL) == 0);
	pthread_join(thread, NULL);
}

static void continue_without_main_thread(void)
{
	static pthread_t main_thread, thread;
	main_thread = pthread_self();
	check(pthread_create(&thread, NULL, finish, &main_thread) == 0);
	pthread_exit(NULL);
}

static atomic_int is_relay_over;

/* Each thread starts the next until the FIFO `over` is opened, and the last one goes on. */
static void *relay(void *unused)
{
	static int length;
	usleep(1000);
	while (length == RELAY_MAX && !is_relay_over)
		usleep(1000);
	if (is_relay_over)
		return finish(NULL);
	length++;
	pthread_t thread;
	check(pthread_create(&thread, NULL, relay, NULL) == 0);
	pthread_join(thread, NULL);
	return unused;
}

static void meet(const char *fifo)
{
	check(close(open(fifo, O_RDONLY)) == 0);
}

static void continue_in_relay(void)
{
	pthread_t thread;
	check(pthread_create(&thread, NULL, relay, NULL) == 0);
	meet("over");
	is_relay_over = 1;
	pthread_join(thread, NULL);
}

static void run_steps(void)
{
	static const struct {
		const char *word;
		void (*run)(void);
	} table[] = {
		{ "show", show },
		{ "await-probes", await_probes },
		{ "children", start_children },
		{ "alternate", alternate },
		{ "setuid", drop_privileges },
		{ "fork", continue_in_child },
		{ "exec", continue_after_exec },
		{ "exec-set-user-id", continue_as_set_user_id },
		{ "thread", continue_in_thread },
		{ "end-main-thread", continue_without_main_thread },
		{ "relay", continue_in_relay },
	};
	while (*steps) {
		const char *step = *steps++;
		if (*step == '@')
			meet(step + 1);
		else if (*step >= '0' && *step <= '9')
			check(mark(number(step)) == -number(step));
		for (size_t i = 0; i < sizeof(table) / sizeof(*table); i++)
			if (is(step, table[i].word))
				table[i].run();
	}
}

int main(int argc, char **argv)
{
	check(argc > 1);
	program = argv[0];
	steps = argv + 1;
	run_steps();
	return 0;
}
