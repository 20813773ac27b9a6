/*
 * Functions of which an optimizer makes copies. Each call prints the function's name and its
 * argument, so the output is what a complete probe must record. Build it together with a second
 * compilation of this file that defines OTHER_UNIT.
 */
#include <stdio.h>

#define SAY(n) printf("%s %ld\n", __func__, (long)(n))

static __attribute__((noinline)) long namesake(long n)
{
	SAY(n);
#ifdef OTHER_UNIT
	return n + 1;
#else
	return n + 2;
#endif
}

#ifdef OTHER_UNIT

long (*volatile other_namesake)(long) = namesake;

#else

extern long (*volatile other_namesake)(long);
static volatile long sink;

static inline long both_ways(long n)
{
	SAY(n);
	return n + 1;
}

static inline __attribute__((always_inline)) void only_inlined(const char *word, long n)
{
	SAY(n);
	fputs(word, stderr);
}

static inline __attribute__((always_inline)) void unrolled(long n)
{
	SAY(n);
}

__attribute__((noinline)) long cloned(long scale, long n)
{
	SAY(n);
	for (long i = 0; i < scale; i++)
		sink += n / scale;
	return n * scale;
}

/* GCC inlines the test, and leaves the rest in split.part.0. */
long split(long n)
{
	if (__builtin_expect(n < 100, 1))
		return 0;
	fprintf(stderr, "%ld %ld\n", n, sink);
	fprintf(stderr, "%ld %ld\n", sink, n * 3);
	fprintf(stderr, "%ld %ld\n", n * 5, sink);
	fprintf(stderr, "%ld %ld\n", sink, n * 7);
	return sink;
}

#define CALL_SPLIT(call, n) (printf("split %ld\n", (long)(n)), sink = call(n))

long (*volatile own_namesake)(long) = namesake, (*volatile call_both_ways)(long) = both_ways,
		(*volatile call_split)(long) = split;
long (*volatile call_cloned)(long, long) = cloned;

int main(int argc, char **argv)
{
	(void)argv;
	long one = argc;
	own_namesake(1);
	other_namesake(2);
	both_ways(one);
	call_both_ways(2);
	for (long i = 0; i < one + 2; i++)
		sink = both_ways(10 + i);
	only_inlined("first", one);
	only_inlined("second", -5);
#pragma GCC unroll 3
	for (long i = 0; i < 3; i++)
		unrolled(i);
	for (long i = 0; i < 50 * one; i++)
		sink = cloned(3, i);
	call_cloned(2, 77);
	CALL_SPLIT(split, one);
	CALL_SPLIT(split, 200 * one);
	CALL_SPLIT(call_split, 3);
	CALL_SPLIT(call_split, 300);
	return 7;
}

#endif
