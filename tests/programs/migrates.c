/* A fibre enters task() on one thread, and returns from it on another after the first has ended. */
#include <pthread.h>
#include <stdio.h>
#include <ucontext.h>

static ucontext_t fibre, scheduler;
static char stack[65536];

__attribute__((noinline)) int task(int n)
{
	swapcontext(&fibre, &scheduler);
	return n + 1;
}

static void run_fibre(void)
{
	printf("%d\n", task(41));
	setcontext(&scheduler);
}

static void *resume(void *unused)
{
	swapcontext(&scheduler, &fibre);
	return unused;
}

int main(void)
{
	getcontext(&fibre);
	fibre.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&fibre, run_fibre, 0);
	pthread_t thread;
	pthread_create(&thread, NULL, resume, NULL);
	pthread_join(thread, NULL);
	resume(NULL);
	return 0;
}
