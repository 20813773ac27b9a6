/* Calls a function that -finstrument-functions has hooked. */
#include "serve.h"

static __attribute__((noinline)) long step(long value)
{
	__asm__ volatile("" : "+r"(value));
	return value + 1;
}

int main(void)
{
	for (struct order order = { 0 }; serve_next(&order);)
		for (long i = 0; i < order.count;)
			i = step(i);
	return 0;
}
