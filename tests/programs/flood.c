/*
 * Threads that move from CPU to CPU and number their events, from the first line of input until its
 * end. Usage: flood THREADS BATCH PAUSE_US [calls]. A thread pauses after each batch. With `calls`,
 * it also passes each number to lseek(). It prints a line at the start, and each thread's count at
 * the end.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "pin.h"

WEFT_EVENT(test, step, WEFT_U64(n));
WEFT_EVENT(test, lap);

enum { THREADS_MAX = 64, THREAD_SHIFT = 32, BATCHES_PER_LAP = 16 };

static long batch, pause_us, counts[THREADS_MAX];
static bool makes_calls;
static atomic_bool has_ended;
static cpu_set_t allowed;

static void move_on(long turn)
{
	int cpu = 0;
	for (turn %= CPU_COUNT(&allowed); !CPU_ISSET(cpu, &allowed) || turn--;)
		cpu++;
	pin(cpu);
}

static void *run(void *argument)
{
	long thread = (long)argument, n = 0;
	prctl(PR_SET_NAME, "flooding");
	for (long turn = 1; !has_ended; turn++, usleep(pause_us)) {
		move_on(thread * 5 + turn / 2);
		for (long end = n + batch; n < end; n++) {
			weft_trace(test, step, thread << THREAD_SHIFT | n);
			if (makes_calls)
				syscall(SYS_lseek, -1, thread << THREAD_SHIFT | n, SEEK_SET);
		}
		if (!thread && turn % BATCHES_PER_LAP == 0)
			weft_trace(test, lap);
	}
	counts[thread] = n;
	return NULL;
}

int main(int argc, char **argv)
{
	check(argc >= 4 && number(argv[1]) <= THREADS_MAX);
	long thread_count = number(argv[1]);
	batch = number(argv[2]);
	pause_us = number(argv[3]);
	makes_calls = argc > 4;
	check(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	check(write(STDOUT_FILENO, "\n", 1) == 1 && getchar() == '\n');
	pthread_t threads[THREADS_MAX];
	for (long i = 0; i < thread_count; i++)
		check(pthread_create(&threads[i], NULL, run, (void *)i) == 0);
	while (getchar() != EOF)
		continue;
	has_ended = true;
	for (long i = 0; i < thread_count; i++) {
		pthread_join(threads[i], NULL);
		printf("%ld\n", counts[i]);
	}
	return 0;
}
