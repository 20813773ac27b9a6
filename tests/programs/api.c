/* The parts of the C API beyond plain events. The first argument picks one. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common.h"

WEFT_EVENT(test, tick, WEFT_U64(n));
WEFT_EVENT(test, text, WEFT_STRING(text));
WEFT_EVENT(test, big, WEFT_U64(n), WEFT_STRING(small), WEFT_TEXT(text), WEFT_ARRAY(U64, words));
WEFT_EVENT(test, middle, WEFT_U8(a), WEFT_U64(b), WEFT_U64(c), WEFT_BYTES(run), WEFT_U64(d),
	   WEFT_U64(e), WEFT_U16(f));
WEFT_EVENT_AT(WEFT_ERR, level, err);
WEFT_EVENT_AT(WEFT_INFO, level, info);
WEFT_EVENT(level, usual);
WEFT_EVENT_AT(WEFT_DEBUG, level, debug);
WEFT_EVENT(kernel, own);
WEFT_EVENT(weft, lost);
WEFT_SPAN(test, work, WEFT_U64(n), WEFT_STRING(what));

static char letters[200000];

static void *end_span(void *span)
{
	weft_exit_with(span, -5);
	return NULL;
}

static void spans(void)
{
	{
		weft_scope(test, work, 1, "outer");
		weft_scope(test, work, 2, "inner");
		usleep(20000);
	}
	struct weft_span span = weft_enter(test, work, 3, letters + sizeof(letters) - 1001);
	struct weft_span moved = span;
	pthread_t thread;
	check(pthread_create(&thread, NULL, end_span, &moved) == 0);
	pthread_join(thread, NULL);
	weft_exit(&moved);
	struct weft_span zeroed = { 0 };
	weft_exit(&zeroed);

	pid_t child = fork();
	weft_scope(test, work, 4, child ? "parent" : "child");
	wait(NULL);
}

static void printing(void)
{
	weft_tracef("%d %s", 1, "apple");
	errno = ENOENT;
	weft_tracelog(WEFT_ERR, "%m: %.2000s", letters);
	check(errno == ENOENT);
	weft_tracelog(WEFT_DEBUG, "%s", letters);
}

static void sizes(void)
{
	static uint64_t words[20000];
	for (size_t i = 0; i < 20000; i++)
		words[i] = i;
	for (size_t length = 0; length < 600; length++)
		weft_trace(test, big, length, "x", letters, length, words, length % 3);
	weft_trace(test, big, 1000, "x", letters, 65536 - 8 - 1, words, 0);
	weft_trace(test, big, 1001, "whole", letters, 150000, words, 20000);
}

/* Each run touches an unmapped page, at one end or the other. */
static void edges(void)
{
	size_t page = getpagesize();
	unsigned char *start = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(start != MAP_FAILED);
	start += page;
	check(mprotect(start, page, PROT_READ | PROT_WRITE) == 0);
	for (size_t i = 0; i < page; i++)
		start[i] = (unsigned char)i;
	for (size_t length = 0; length < 400; length++) {
		weft_trace(test, middle, 1, 2, 3, start, length, 4, 5, 6);
		weft_trace(test, middle, 1, 2, 3, start + page - length, length, 4, 5, 6);
	}
}

static void laziness(void)
{
	int evaluated = 0;
	weft_trace(test, tick, ++evaluated);
	weft_scope(test, work, ++evaluated, "");
	printf("%d %d %d\n", evaluated, weft_enabled(test, tick), weft_enabled(test, work));
}

static void faults(int prepared)
{
	if (prepared)
		weft_prepare();
	struct rusage before, after;
	getrusage(RUSAGE_SELF, &before);
	for (int i = 0; i < 100000; i++)
		weft_trace(test, tick, i);
	getrusage(RUSAGE_SELF, &after);
	printf("%ld\n", after.ru_minflt - before.ru_minflt);
}

static void levels(void)
{
	weft_trace(level, err);
	weft_trace(level, info);
	weft_trace(level, usual);
	weft_trace(level, debug);
	weft_trace(kernel, own);
	weft_trace(test, tick, 0);
}

int main(int argc, char **argv)
{
	check(argc > 1);
	memset(letters, 'a', sizeof(letters) - 1);
	if (is(argv[1], "spans"))
		spans();
	else if (is(argv[1], "printing"))
		printing();
	else if (is(argv[1], "sizes"))
		sizes();
	else if (is(argv[1], "edges"))
		edges();
	else if (is(argv[1], "laziness"))
		laziness();
	else if (is(argv[1], "faults"))
		faults(argc > 2);
	else if (is(argv[1], "forgery"))
		weft_trace(weft, lost);
	else if (is(argv[1], "levels"))
		levels();
	for (int i = 2; is(argv[1], "text") && i < argc; i++)
		weft_trace(test, text, argv[i]);
	return 0;
}
