/*
 * Gives every kind of source the same numbers, from FIRST on.
 * Usage: sources KIND PROCESSES THREADS COUNT [SLEEP_US]...
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

enum { FIRST = 100000, THREADS_MAX = 64 };

WEFT_ENUM_TYPE(parities, WEFT_LABEL("even", 0), WEFT_LABEL("odd", 1));
WEFT_EVENT(test, item, WEFT_I64(n), WEFT_STRING(word), WEFT_F64(half), WEFT_ARRAY(I32, near),
	   WEFT_ENUM(parities, parity));
WEFT_EVENT(test, essay, WEFT_STRING(title), WEFT_STRING(body));
WEFT_SPAN(test, job, WEFT_I64(n));

static const char *const words[] = { "tea", "coffee", "\033[2J\"cocoa\"\n" };
static void (*play)(long n);
static long count;
static int null_fd;

static void item(long n)
{
	int32_t near[] = { (int32_t)n - 1, (int32_t)n, (int32_t)n + 1 };
	weft_trace(test, item, n, words[n % 3], (double)n / 2, near, 3, n % 2);
}

static void essay(long n)
{
	static char body[6001];
	memset(body, 'x', n % 2 ? sizeof(body) - 1 : 10);
	weft_trace(test, essay, "title", body);
}

static void job(long n)
{
	weft_scope(test, job, n);
}

static void seek(long n)
{
	syscall(SYS_lseek, -1, n, 0);
}

static void look(long n)
{
	syscall(SYS_faccessat, -1, words[n % 3], 0);
}

static void raise_ignored(long n)
{
	siginfo_t info = { .si_signo = SIGWINCH, .si_errno = (int)n, .si_code = SI_QUEUE };
	syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGWINCH, &info);
}

static void read_nothing(long n)
{
	static char room[1];
	syscall(SYS_read, null_fd, room, n);
}

__attribute__((noinline)) long twice(long n)
{
	__asm__ volatile("" : "+r"(n));
	return 2 * n;
}

static void call(long n)
{
	n = twice(n);
	__asm__ volatile("" : "+r"(n));
}

static void marker(long n)
{
	DTRACE_PROBE1(sources, step, n);
}

static void *run(void *argument)
{
	for (long n = FIRST; n < FIRST + count; n++)
		play(n);
	return argument;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(long n);
	} kinds[] = {
		{ "item", item },	  { "essay", essay }, { "job", job },
		{ "seek", seek },	  { "look", look },   { "signal", raise_ignored },
		{ "read", read_nothing }, { "call", call },   { "marker", marker },
	};
	check(argc >= 5 && number(argv[3]) <= THREADS_MAX);
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		play = is(argv[1], kinds[i].name) ? kinds[i].play : play;
	count = number(argv[4]);
	null_fd = open("/dev/null", O_RDONLY);
	check(play && null_fd >= 0);

	bool is_child = false;
	for (long i = 1; i < number(argv[2]) && !is_child; i++)
		is_child = fork() == 0;
	pthread_t threads[THREADS_MAX];
	long started = 0;
	for (; started < number(argv[3]); started++)
		check(pthread_create(&threads[started], NULL, run, NULL) == 0);
	while (started)
		pthread_join(threads[--started], NULL);
	while (wait(NULL) > 0)
		continue;

	// Each is a job that takes so long, and then an item.
	for (int i = 5; i < argc && !is_child; i++) {
		if (is(argv[i], "crash"))
			abort();
		{
			weft_scope(test, job, i - 5);
			usleep(number(argv[i]));
		}
		item(i - 5);
	}
	return 0;
}
