/*
 * A program for LTTng-UST, which does what its arguments say. -DPROVIDER builds only its provider,
 * and -DSITES only the rest.
 */
#ifndef SITES
#define TRACEPOINT_CREATE_PROBES
#else
#define TRACEPOINT_PROBE_DYNAMIC_LINKAGE
#endif
#ifndef PROVIDER
#define TRACEPOINT_DEFINE
#endif
#include "provider_of_kinds.h"

#ifndef PROVIDER

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((weak)) void write_logs(long n, const char *word);

static long ticks;
static int spinning;

static __attribute__((noinline)) void tick(void)
{
	tracepoint(kinds, tick, ticks); /* the tick's line */
	ticks++;
}

static void emit_all(void)
{
	static const int16_t shorts[] = { 1, -2, 0x304, 5 };
	static const char words[][32] = { "tea", "caf\xc3\xa9 au lait\0junk" };
	for (long n = 0; n < 6; n++) {
		tracepoint(kinds, numbers, n);
		tracepoint(kinds, runs, n, shorts, words[n % 2]);
		tracepoint(kinds, nothing);
		tracepoint(kinds, tock, n);
		if (write_logs)
			write_logs(n, words[n % 2]);
	}
}

static void *spin(void *unused)
{
	while (__atomic_load_n(&spinning, __ATOMIC_RELAXED))
		tracepoint(kinds, tock, 0);
	return unused;
}

/* While threads are inside the provider's code. */
static int churn(const char *path)
{
	pthread_t threads[3];
	spinning = 1;
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, spin, NULL);
	for (int i = 0; i < 40; i++) {
		void *provider = dlopen(path, RTLD_NOW);
		tick();
		if (!provider || dlclose(provider) != 0)
			return 1;
	}
	__atomic_store_n(&spinning, 0, __ATOMIC_RELAXED);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

static void await_line(void)
{
	printf("%d %d\n", getpid(), (int)tracepoint_enabled(kinds, tick));
	fflush(stdout);
	char letter;
	if (read(STDIN_FILENO, &letter, 1) != 1)
		exit(0);
}

int main(int argc, char **argv)
{
	void *provider = NULL;
	int status = 0;
	for (char **word = argv + 1; word < argv + argc && !status; word++) {
		if (strcmp(*word, "all") == 0)
			emit_all();
		else if (strcmp(*word, "tick") == 0)
			tick();
		else if (strcmp(*word, "await") == 0)
			await_line();
		else if (strcmp(*word, "load") == 0)
			status = !(provider = dlopen(*++word, RTLD_NOW));
		else if (strcmp(*word, "unload") == 0)
			status = !provider || dlclose(provider);
		else if (strcmp(*word, "churn") == 0)
			status = churn(*++word);
		else if (strcmp(*word, "close") == 0)
			closefrom(3);
		else if (strcmp(*word, "unshare") == 0)
			status = unshare(
				CLONE_THREAD); /* which needs the process to have one thread */
		else if (strcmp(*word, "fork") == 0 && fork() > 0)
			return wait(&status) < 0 || status;
	}
	return status != 0;
}

#endif
