/* Functions to probe. It knows nothing of weft. Each scene prints what its calls gave. */
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif
#define KEEP(value) __asm__ volatile("" : "+r"(value))

enum colour { RED = 1, GREEN = 5 };

struct parcel {
	int weight;
	unsigned is_fragile : 1, zone : 5;
	const char *label;
	struct parcel *next;
	short sides[3];
};

long shipped = 77;

PROBED long add(int a, long b)
{
	KEEP(a);
	return a + b;
}

PROBED int greet(const char *name, unsigned char small, bool flag, enum colour colour, short minus,
		 uint64_t big, int seventh)
{
	KEEP(name);
	return (name != NULL) + small + flag + (int)colour + minus + (int)(big >> 60) + seventh;
}

PROBED double scale(double factor, int count)
{
	KEEP(count);
	return factor * count;
}

PROBED int weigh(const struct parcel *parcel)
{
	KEEP(parcel);
	return parcel ? parcel->weight : -1;
}

PROBED long descend(long depth)
{
	long below = depth ? descend(depth - 1) : 0;
	KEEP(below);
	return below + 2;
}

PROBED long second_leg(long (*then)(int, long), long n)
{
	long result = then(1, n);
	KEEP(result);
	return result;
}

PROBED long first_leg(long n)
{
	return second_leg(add, n + 100);
}

PROBED long inner_leaf(long n)
{
	KEEP(n);
	return n + 1;
}

PROBED long busy_leaf(long n)
{
	return 2 * inner_leaf(n);
}

/* Optimised, its loop begins at its first instruction. */
PROBED const struct parcel *last_of(const struct parcel *parcel)
{
	while (parcel->next)
		parcel = parcel->next;
	return parcel;
}

/* clang passes it only the parameters that it needs. */
static __attribute__((noinline)) long narrowed(int constant, const long *pointer, int last)
{
	return constant * *pointer + last;
}

static jmp_buf landing;

PROBED int leap(int n)
{
	if (n % 3 == 0)
		longjmp(landing, 1);
	return n;
}

PROBED int nap(int ms)
{
	return usleep(ms * 1000) + ms;
}

static ucontext_t fibres[3];

PROBED int yield_in(int nth)
{
	swapcontext(&fibres[nth], &fibres[0]);
	KEEP(nth);
	return nth * 10;
}

static void run_fibre(int nth)
{
	printf("%d\n", yield_in(nth));
}

static void play_fibres(long count)
{
	static char stacks[3][1 << 16];
	for (int nth = 1; nth <= 2; nth++) {
		getcontext(&fibres[nth]);
		fibres[nth].uc_stack = (stack_t){ stacks[nth], 0, sizeof(stacks[nth]) };
		fibres[nth].uc_link = &fibres[0];
		makecontext(&fibres[nth], (void (*)(void))run_fibre, 1, nth);
	}
	for (long turn = 0; turn < count; turn++)
		swapcontext(&fibres[0], &fibres[1 + turn % 2]);
}

static void play_add(long count)
{
	long sum = 0;
	for (int i = 0; i < count; i++)
		sum += add(-i, 3L * i);
	printf("%ld\n", sum);
}

static void play_types(long count)
{
	char *gone = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const char *names[] = { "world", NULL, gone };
	for (int i = 0; i < count; i++)
		printf("%d\n", greet(names[i % 3], 200, true, GREEN, -3, UINT64_MAX, 7 + i));
	printf("%g\n", scale(1.5, 4));
}

static void play_parcels(long count)
{
	struct parcel last = { 9, 0, 3, "last", NULL, { 0 } };
	struct parcel first = { 5, 1, 21, "first", &last, { 10, -20, 30 } };
	const struct parcel *parcels[] = { &first, &last, NULL };
	for (int i = 0; i < count; i++)
		printf("%d\n", weigh(parcels[i % 3]));
}

static void *descend_in_thread(void *depth)
{
	for (int i = 0; i < 20; i++)
		descend(*(long *)depth);
	return NULL;
}

static void play_threads(long depth)
{
	pthread_t threads[4];
	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, descend_in_thread, &depth);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void play_descend(long depth)
{
	printf("%ld\n", descend(depth));
}

static void play_tail(long n)
{
	printf("%ld\n", first_leg(n));
}

static void play_leaves(long n)
{
	printf("%ld\n", busy_leaf(n));
}

static void play_loop(long count)
{
	struct parcel chain[4] = { { .next = chain + 1 },
				   { .next = chain + 2 },
				   { .next = chain + 3 } };
	for (int i = 0; i < count; i++)
		printf("%td %ld\n", last_of(chain + i) - chain, narrowed(7, &count, 40 + i));
}

static void play_leap(long count)
{
	for (volatile int i = 0; i < count; i++) {
		if (setjmp(landing) == 0)
			printf("%d\n", leap(i));
		else
			usleep(200000);
	}
}

static void play_nap(long ms)
{
	printf("%d\n", nap(0) + nap((int)ms) + nap(0));
}

static void play_malloc(long count)
{
	for (long i = 0; i < count; i++) {
		void *block = malloc(i % 2 ? (2 << 20) + i : 100);
		if (i % 2)
			fprintf(stderr, "block %p\n", block);
		KEEP(block);
		free(block);
	}
}

static void play_strlen(long count)
{
	const char *text = "twelve chars";
	size_t sum = 0;
	for (long i = 0; i < count; i++) {
		KEEP(text);
		sum += strlen(text);
	}
	printf("%zu\n", sum);
}

static void play_marker(long count)
{
	for (int i = 0; i < count; i++)
		DTRACE_PROBE4(probed, step, -i, shipped, 42, "text");
}

static void play_fork(long count)
{
	if (fork() == 0) {
		play_add(count);
		exit(0);
	}
	wait(NULL);
}

/* Says whether add() begins with a trap, and calls it, for each line. */
static void play_serve(long count)
{
	puts("0");
	for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
		for (int i = 0; i < count; i++)
			add(i, 1);
		// Weft would not patch a function whose code it sees the program read.
		volatile uintptr_t code = (uintptr_t)add;
		printf("%d\n", *(volatile unsigned char *)code == 0xcc);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(long count);
	} scenes[] = {
		{ "add", play_add },	     { "types", play_types },	{ "parcels", play_parcels },
		{ "threads", play_threads }, { "tail", play_tail },	{ "descend", play_descend },
		{ "leap", play_leap },	     { "nap", play_nap },	{ "fibres", play_fibres },
		{ "malloc", play_malloc },   { "strlen", play_strlen }, { "marker", play_marker },
		{ "fork", play_fork },	     { "serve", play_serve },	{ "leaves", play_leaves },
		{ "loop", play_loop },
	};
	for (int at = 1; at + 1 < argc; at += 2)
		for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
			if (strcmp(argv[at], scenes[i].name) == 0)
				scenes[i].play(strtol(argv[at + 1], NULL, 10));
	return 7;
}
