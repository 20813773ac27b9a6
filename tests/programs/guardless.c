/* A thread with no guard page runs a coroutine just below its stack, and unmaps what is between. */
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "common.h"

enum { SIZE = 1 << 20 };

WEFT_EVENT(test, tick, WEFT_I64(n));

static ucontext_t outer, inner;

static void tick(void)
{
	for (long n = 0;; n++) {
		weft_trace(test, tick, n);
		swapcontext(&inner, &outer);
	}
}

static void *run(void *memory)
{
	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = memory, .ss_size = SIZE };
	makecontext(&inner, tick, 0);
	swapcontext(&outer, &inner);
	munmap((char *)memory + SIZE, SIZE);
	swapcontext(&outer, &inner);
	return NULL;
}

int main(void)
{
	char *memory =
		mmap(NULL, 3L * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t attributes;
	pthread_t thread;
	check(memory != MAP_FAILED && pthread_attr_init(&attributes) == 0 &&
	      pthread_attr_setstack(&attributes, memory + 2L * SIZE, SIZE) == 0 &&
	      pthread_create(&thread, &attributes, run, memory) == 0);
	return pthread_join(thread, NULL);
}
