/* A program with no tracepoints, for --preload. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#define kept __attribute__((noinline))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
void *volatile sink;

static kept void leak(void)
{
	sink = malloc(1001);
	sink = NULL;
}

static kept void grow(void)
{
	sink = realloc(calloc(7, 11), 5003);
	sink = NULL;
}

static kept int tidy(void)
{
	void *block;
	int status = posix_memalign(&block, 64, 203);
	free(sink = block);
	free(sink = memalign(128, 301));
	free(sink = valloc(7001));
	free(sink = pvalloc(7002));
	return status;
}

static kept int fibonacci(int n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(void)
{
	pthread_mutex_lock(&lock);
	int is_busy = pthread_mutex_trylock(&lock);
	pthread_mutex_unlock(&lock);
	for (int i = 0; i < 3; i++)
		leak();
	grow();
	return tidy() || !is_busy || fibonacci(10) != 55;
}
