/*
 * Works on a stack of 20 frames. Each line of input is "event COUNT", "backtrace COUNT" or "call
 * COUNT", and is answered with the nanoseconds that one took.
 */
#include <execinfo.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft.h>

#include "serve.h"

/* The C library has three more. */
enum { FRAMES = 20, OWN_FRAMES = FRAMES - 3 };

WEFT_EVENT(bench, deep, WEFT_U64(n));

static __attribute__((noinline)) void work(char step, long count)
{
	void *addresses[2 * FRAMES];
	if (backtrace(addresses, 2 * FRAMES) != FRAMES)
		abort();
	for (long i = 0; i < count; i++) {
		if (step == 'e')
			weft_trace(bench, deep, i);
		else if (step == 'b')
			backtrace(addresses, 2 * FRAMES);
		else
			syscall(SYS_getppid);
	}
}

static __attribute__((noinline)) void descend(int more, char step, long count)
{
	volatile char locals[48] = { 0 };
	if (more)
		descend(more - 1, step, count);
	else
		work(step, count);
	(void)locals[0];
}

int main(void)
{
	for (struct order order = { 0 }; serve_next(&order);)
		descend(OWN_FRAMES - 3, order.step, order.count);
	return 0;
}
