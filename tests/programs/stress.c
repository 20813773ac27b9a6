/* Writers that get in each other's way. Usage: stress KIND WRITERS COUNT. It prints what it
 * emitted. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "common.h"

WEFT_EVENT(test, step, WEFT_U32(writer), WEFT_U64(n), WEFT_TEXT(fill));
WEFT_EVENT(test, signal, WEFT_U64(n), WEFT_BOOL(nested));
WEFT_EVENT(test, turn, WEFT_U64(n), WEFT_U64(before));
WEFT_SPAN(test, work, WEFT_U32(writer));

enum { WRITERS_MAX = 512 };

static long count;
static __thread volatile sig_atomic_t emitting;
static volatile sig_atomic_t signals;
static _Atomic long turn;

/* The fill follows from the other fields, so a torn event shows. Every 50th is too large to stage.
 */
static void step(uint32_t writer, uint64_t n)
{
	char fill[500];
	size_t length = n % 50 ? n % 40 : sizeof(fill);
	memset(fill, 'a' + (int)((writer + n) % 26), length);
	emitting = 1;
	weft_trace(test, step, writer, n, fill, length);
	emitting = 0;
}

static void *run_steps(void *argument)
{
	for (long n = 0; n < count; n++) {
		step((uintptr_t)argument, n);
		if (n % 100 == 0)
			sched_yield();
	}
	return NULL;
}

static void *run_everything(void *argument)
{
	weft_scope(test, work, (uintptr_t)argument);
	weft_prepare();
	weft_tracef("%0900d", 1);
	return run_steps(argument);
}

/* Two threads take turns, so each event is a cause of the next. */
static void *run_turns(void *argument)
{
	for (long n = (intptr_t)argument; n < count; n += 2) {
		for (int spins = 0; atomic_load(&turn) != n; spins++)
			if (spins > 1000)
				sched_yield();
		weft_trace(test, turn, n, now());
		atomic_store(&turn, n + 1);
	}
	return NULL;
}

static void in_threads(void *(*run)(void *), long writers)
{
	pthread_t threads[WRITERS_MAX];
	for (long i = 0; i < writers; i++)
		check(pthread_create(&threads[i], NULL, run, (void *)i) == 0);
	for (long i = 0; i < writers; i++)
		pthread_join(threads[i], NULL);
	printf("%ld\n", writers * count);
}

static void on_timer(int signal_number)
{
	(void)signal_number;
	errno = EDOM;
	weft_trace(test, signal, signals, emitting);
	check(errno == EDOM);
	signals++;
}

/* The timer starts first, so that it interrupts binding too. */
static void under_signals(void)
{
	struct sigaction action = { .sa_handler = on_timer };
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 50 }, { 0, 50 } }, NULL);
	long n = 0;
	while (signals < count)
		step(0, n++);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("%ld %d\n", n, signals);
}

static void die_after(long ns)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	timer_t timer;
	check(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	check(timer_settime(timer, 0, &(struct itimerspec){ .it_value = { 0, ns } }, NULL) == 0);
}

/* Prints, for each victim, how many of its calls had returned. Writer 0 goes on throughout. */
static void with_killing(long writers)
{
	volatile long *returned = mmap(NULL, WRITERS_MAX * sizeof(long), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(returned != MAP_FAILED);
	for (long writer = 1; writer < writers; writer++) {
		pid_t victim = fork();
		// Some die in the set-up for their first event, and the others as they write.
		if (!victim) {
			for (; writer % 2 && returned[writer] < 3; returned[writer]++)
				step(writer, returned[writer]);
			die_after(1000 + writer * 7919 % (count * 1000));
			for (;; returned[writer]++)
				step(writer, returned[writer]);
		}
		for (long n = 0; n < 20; n++)
			step(0, returned[0]++);
		waitpid(victim, NULL, 0);
	}
	for (long writer = 0; writer < writers; writer++)
		printf("%ld\n", returned[writer]);
}

int main(int argc, char **argv)
{
	check(argc == 4);
	long writers = number(argv[2]);
	count = number(argv[3]);
	check(writers <= WRITERS_MAX && count > 0);
	if (is(argv[1], "signals"))
		under_signals();
	else if (is(argv[1], "killing"))
		with_killing(writers);
	else if (is(argv[1], "turns"))
		in_threads(run_turns, 2);
	else
		in_threads(is(argv[1], "everything") ? run_everything : run_steps, writers);
	return 0;
}
