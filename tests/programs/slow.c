/*
 * Programs with something to find.
 * Usage: slow lock|starve|compute|brief|nest|overlap|hostile [TEXT]...
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "common.h"

WEFT_SPAN(test, request, WEFT_U64(id));
WEFT_SPAN(test, part, WEFT_STRING(text));
WEFT_EVENT(test, sent, WEFT_U64(id));
WEFT_EVENT(test, answered, WEFT_U64(id), WEFT_I32(ret));
WEFT_EVENT(test, said, WEFT_STRING(text));

enum { PLANTED = 7, PLANTED_MS = 400, MS = 1000000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int stage;
static struct weft_span handed;

static uint64_t cpu_time(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static __attribute__((noinline)) void crunch(uint64_t duration)
{
	for (uint64_t end = cpu_time() + duration; cpu_time() < end;)
		for (volatile int i = 0; i < 300000; i++)
			continue;
}

static void *hold(void *unused)
{
	pthread_setname_np(pthread_self(), "holder");
	pthread_mutex_lock(&lock);
	stage = 1;
	while (stage == 1)
		usleep(1000);
	usleep(PLANTED_MS * 1000);
	pthread_mutex_unlock(&lock);
	return unused;
}

static void *hog(void *unused)
{
	pthread_setname_np(pthread_self(), "hog");
	for (stage = 1; stage != 3;)
		continue;
	return unused;
}

/* One of ten requests is slow. */
static void serve(const char *cause)
{
	pthread_t other = 0;
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	for (int id = 0; id < 10; id++) {
		if (id == PLANTED && !is(cause, "compute")) {
			check(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
			check(pthread_create(&other, NULL, is(cause, "lock") ? hold : hog, NULL) ==
			      0);
			while (!stage)
				usleep(1000);
			check(is(cause, "lock") || setpriority(PRIO_PROCESS, gettid(), 10) == 0);
		}
		{
			weft_scope(test, request, id);
			stage = id == PLANTED ? 2 : stage;
			pthread_mutex_lock(&lock);
			pthread_mutex_unlock(&lock);
			if (id == PLANTED && !is(cause, "lock"))
				crunch((uint64_t)PLANTED_MS * MS / (is(cause, "starve") ? 8 : 1));
		}
		stage = id == PLANTED ? 3 : stage;
		check(id != PLANTED || !other || pthread_join(other, NULL) == 0);
	}
}

static void *work(void *unused)
{
	weft_scope(test, request, PLANTED);
	return unused;
}

/* Its thread seldom leaves the CPU before it ends. */
static void brief(void)
{
	pthread_t other;
	weft_prepare();
	check(pthread_create(&other, NULL, work, NULL) == 0 && pthread_join(other, NULL) == 0);
}

static void nest(void)
{
	for (int id = 0; id < 300; id++) {
		struct weft_span request = weft_enter(test, request, id);
		weft_trace(test, sent, id);
		for (int i = 0; i < id % 4 + 50 * (id == PLANTED); i++) {
			weft_scope(test, part, "outer");
			weft_scope(test, part, "inner");
		}
		weft_trace(test, answered, id, id % 100 ? 0 : -1);
		weft_exit_with(&request, id % 10 ? id : -id);
	}
}

static void *answer(void *unused)
{
	weft_exit(&handed);
	for (int id = 2; id >= 0; id--)
		weft_trace(test, answered, id, 0);
	weft_trace(test, answered, 99, 0);
	return unused;
}

/* 1 and 2 cross, 3 ends on another thread, and 4 never does. */
static void overlap(void)
{
	struct weft_span first = weft_enter(test, request, 1),
			 second = weft_enter(test, request, 2);
	weft_exit(&first);
	weft_exit(&second);
	handed = weft_enter(test, request, 3);
	for (int id = 0; id < 4; id++)
		weft_trace(test, sent, id);
	pthread_t other;
	check(pthread_create(&other, NULL, answer, NULL) == 0 && pthread_join(other, NULL) == 0);
	handed = weft_enter(test, request, 4);
	weft_trace(test, said, "bye");
}

static void say_all(char **texts)
{
	pthread_setname_np(pthread_self(), "=<b>\033[2J\xff\"");
	for (; *texts; texts++) {
		weft_scope(test, part, *texts);
		weft_trace(test, said, *texts);
	}
}

int main(int argc, char **argv)
{
	check(argc > 1);
	if (is(argv[1], "nest"))
		nest();
	else if (is(argv[1], "brief"))
		brief();
	else if (is(argv[1], "overlap"))
		overlap();
	else if (is(argv[1], "hostile"))
		say_all(argv + 2);
	else
		serve(argv[1]);
	return 0;
}
