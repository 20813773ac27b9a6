#include "base/parallel.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/memory.h"

struct queue {
	size_t count;
	_Atomic size_t next;
	void (*work)(void *argument, size_t index);
	void *argument;
};

static void *work_some(void *argument)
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
	scoped_free pthread_t *helpers = xcalloc(threads, sizeof(*helpers));
	size_t started = 0;
	while (started + 1 < MIN(threads, count) &&
	       pthread_create(&helpers[started], NULL, work_some, &queue) == 0)
		started++;
	work_some(&queue);
	while (started)
		pthread_join(helpers[--started], NULL);
}
