/* A program that reaches one event and ends: what it takes beyond that is the tracer's doing. */
#ifdef UNINSTRUMENTED
#define emit_numbers(a, b)
#else
#include "events.h"
#endif

int main(void)
{
	emit_numbers(1, 2);
	return 0;
}
