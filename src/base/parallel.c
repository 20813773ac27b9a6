#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <sys/param.h>

#include "base/memory.h"

struct queue {
	size_t count;
	_Atomic size_t next;
	void (*work)(void *argument, size_t index);
	void *argument;
};

static void *run_worker(void *argument)
{
	struct queue *queue = argument;
	for (size_t index; (index = queue->next++) < queue->count;)
		queue->work(queue->argument, index);
	return NULL;
}

void parallel_for(size_t count, size_t threads, void (*work)(void *argument, size_t index),
		  void *argument)
{
	struct queue queue = { count, 0, work, argument };
	scoped_free pthread_t *workers = xcalloc(threads, sizeof(*workers));
	size_t started = 0;
	while (started + 1 < MIN(threads, count) &&
	       pthread_create(&workers[started], NULL, run_worker, &queue) == 0)
		started++;
	run_worker(&queue);
	while (started)
		pthread_join(workers[--started], NULL);
}

unsigned parallel_thread_limit(void)
{
	cpu_set_t allowed[8] = { 0 };
	sched_getaffinity(0, sizeof(allowed), allowed);
	unsigned cpus = CPU_COUNT_S(sizeof(allowed), allowed);
	return cpus < 2 ? 1 : MAX(cpus / 4, 2);
}
