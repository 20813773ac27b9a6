/*
 * Works through a long queue of jobs, until it crashes on one.
 *
 *	cc -g crash.c $(pkg-config --cflags --libs weft) -o crash
 *	weft record --snapshot -o last -- ./crash
 *	weft view last | tail
 */
#include <stdlib.h>
#include <weft.h>

WEFT_SPAN(queue, job, WEFT_U32(id));
WEFT_EVENT(queue, reserve, WEFT_I32(wanted), WEFT_I32(left));
WEFT_EVENT_AT(WEFT_WARNING, queue, retry, WEFT_U32(id));

enum { SLOTS = 4, JOBS = 100000, UNLUCKY_JOB = 73519 };

static int free_slots = SLOTS;

static void reserve(int wanted)
{
	weft_trace(queue, reserve, wanted, free_slots);
	if (wanted > free_slots)
		abort();
	free_slots -= wanted;
}

static void run_job(unsigned id)
{
	weft_scope(queue, job, id);
	reserve(3);
	if (id == UNLUCKY_JOB) {
		/* The bug: the first attempt still holds its slots. */
		weft_trace(queue, retry, id);
		reserve(3);
	}
	free_slots = SLOTS;
}

int main(void)
{
	for (unsigned id = 0; id < JOBS; id++)
		run_job(id);
	return 0;
}
