/* Makes many threads and processes. Its arguments are steps, each a word and a number. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"
#include "pin.h"

WEFT_EVENT(test, tick, WEFT_U64(n));

static long (*real_syscall)(long, ...);
static atomic_long readers, most_readers, joiners;
static long forged_id;
static bool reads_slowly;
static pthread_barrier_t barrier;

/* libweft makes its system calls through this, so the steps can watch them and lie to them. */
long syscall(long call, ...) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
	long a[6];
	va_list list;
	va_start(list, call);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(list, long);
	va_end(list);
	if (forged_id && (call == SYS_getpid || call == SYS_gettid))
		return forged_id;
	if (reads_slowly && call == SYS_openat && is((char *)a[1], "/proc/thread-self/maps")) {
		long count = ++readers;
		for (long most = most_readers; most < count;)
			atomic_compare_exchange_weak(&most_readers, &most, count);
		usleep(200000);
		readers--;
	}
	// So all the threads race to join the session, and they arrive one after another.
	if (reads_slowly && call == SYS_newfstatat && strstr((char *)a[1], "ns/pid"))
		usleep(100000 + 500 * joiners++);
	if (!real_syscall)
		real_syscall = dlsym(RTLD_NEXT, "syscall");
	return real_syscall(call, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static __attribute__((noinline)) void tick(long n)
{
	weft_trace(test, tick, n);
	__asm__ volatile("");
}

static void *tick_named(void *number)
{
	char name[16];
	snprintf(name, sizeof(name), "w%d", (int)(long)number);
	prctl(PR_SET_NAME, name);
	tick((long)number);
	return NULL;
}

static void *tick_together(void *number)
{
	pthread_barrier_wait(&barrier);
	return tick_named(number);
}

static void run_together(long count)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_barrier_init(&barrier, NULL, count);
	for (long i = 0; i < count; i++)
		check(pthread_create(&threads[i], NULL, tick_together, (void *)i) == 0);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void run_in_turn(long count)
{
	for (long i = 0; i < count; i++) {
		pthread_t thread;
		check(pthread_create(&thread, NULL, tick_named, (void *)i) == 0);
		pthread_join(thread, NULL);
	}
}

static void run_children(long count, const char *program)
{
	for (long i = 0; i < count; i++, wait(NULL)) {
		if (fork())
			continue;
		if (program)
			execl(program, program, "tick", "0", NULL);
		tick(i);
		_exit(0);
	}
}

static void take_step(const char *word, long count, const char *program)
{
	if (is(word, "tick"))
		tick(count);
	else if (is(word, "flood"))
		for (long i = 0; i < count; i++)
			tick(i);
	else if (is(word, "together"))
		run_together(count);
	else if (is(word, "threads"))
		run_in_turn(count);
	else if (is(word, "fork") || is(word, "exec"))
		run_children(count, is(word, "exec") ? program : NULL);
	else if (is(word, "pin"))
		pin(count);
	else if (is(word, "forge"))
		forged_id = count;
	else if (is(word, "slowly"))
		reads_slowly = count;
	else if (is(word, "readers"))
		printf("%ld\n", (long)most_readers);
	else
		check(is(word, "await") && printf("%d\n", getpid()) && getchar());
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int at = 1; at + 1 < argc; at += 2)
		take_step(argv[at], number(argv[at + 1]), argv[0]);
	return 0;
}
