/*
 * Times system calls and context switches. Each line of input is "calls COUNT" or "switches COUNT",
 * and is answered with the nanoseconds that one took.
 */
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "serve.h"

static int there[2], back[2];

static void pass(int from, int to)
{
	char byte = 0;
	if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
		exit(EXIT_FAILURE);
}

static void *answer(void *unused)
{
	for (;;)
		pass(there[0], back[1]);
	return unused;
}

int main(void)
{
	// Both threads share one CPU, so each round trip is two switches.
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	pthread_t partner;
	char byte;
	if (sched_setaffinity(0, sizeof(one), &one) < 0 || pipe(there) < 0 || pipe(back) < 0 ||
	    pthread_create(&partner, NULL, answer, NULL) || read(back[0], &byte, 1) != 1)
		return EXIT_FAILURE;

	for (struct order order = { 0 }; serve_next(&order);) {
		for (long i = 0; order.step == 'c' && i < order.count; i++)
			syscall(SYS_getppid);
		for (long i = 0; order.step == 's' && i < order.count; i += 2)
			pass(back[0], there[1]);
	}
	return 0;
}
