/*
 * Times system calls and context switches. Each line of input is "calls COUNT" or "switches COUNT",
 * and is answered with the nanoseconds that one took.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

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
	char line[64];
	if (sched_setaffinity(0, sizeof(one), &one) < 0 || pipe(there) < 0 || pipe(back) < 0 ||
	    pthread_create(&partner, NULL, answer, NULL) || read(back[0], line, 1) != 1)
		return EXIT_FAILURE;

	while (fgets(line, sizeof(line), stdin)) {
		long count = strtol(line + strcspn(line, " "), NULL, 10);
		double start = now();
		for (long i = 0; *line == 'c' && i < count; i++)
			syscall(SYS_getppid);
		for (long i = 0; *line == 's' && i < count; i += 2)
			pass(back[0], there[1]);
		printf("%.2f\n", (now() - start) / (double)count);
		fflush(stdout);
	}
	return 0;
}
