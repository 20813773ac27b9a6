/* Begins and ends pairs as each line of its input says, and answers each line with its pid. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/sdt.h>
#include <sys/time.h>
#include <ucontext.h>

#include "common.h"

/* Such a function keeps its name, its calls and its arguments. */
#if __has_attribute(noipa)
#define PROBED __attribute__((noipa))
#else
#define PROBED __attribute__((noinline))
#endif

WEFT_SPAN(test, request, WEFT_U64(id));
WEFT_EVENT(test, issue, WEFT_U64(id), WEFT_STRING(owner));
WEFT_EVENT(test, done, WEFT_U64(id));

static struct weft_span span;
static jmp_buf landing;
static ucontext_t fibre, first, second;

static void answer(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
}

PROBED static int echo(int result)
{
	return result;
}

/* It returns at the next line. */
PROBED static int await_line(void)
{
	answer();
	while (getchar() > '\n')
		continue;
	return 0;
}

PROBED static int maybe_jump(long jumps)
{
	if (jumps)
		longjmp(landing, 1);
	return 0;
}

PROBED static int migrate(int id)
{
	swapcontext(&fibre, &first);
	return id + 1;
}

static void run_fibre(void)
{
	migrate(41);
	setcontext(&second);
}

static void ignore(int signal)
{
	(void)signal;
}

static void wait_for_alarm(void)
{
	sigset_t alarm, none;
	sigemptyset(&none);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	signal(SIGALRM, ignore);
	weft_scope(test, request, 0);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200000 }, NULL);
	sigsuspend(&none);
}

static void begin_fibre(void)
{
	static char stack[65536];
	getcontext(&fibre);
	fibre.uc_stack = (stack_t){ stack, .ss_size = sizeof(stack) };
	makecontext(&fibre, run_fibre, 0);
	swapcontext(&first, &fibre);
}

PROBED static void try_jump(long jumps)
{
	if (!setjmp(landing))
		maybe_jump(jumps);
}

static void *obey(void *line)
{
	char *rest = line;
	const char *verb = strsep(&rest, " \n");
	long id = rest ? number(rest) : 0;
	pthread_t other;
	if (is(verb, "thread"))
		check(!pthread_create(&other, NULL, obey, rest) && !pthread_join(other, NULL));
	else if (is(verb, "enter"))
		span = weft_enter(test, request, id);
	else if (is(verb, "leave"))
		weft_exit(&span);
	else if (is(verb, "issue"))
		weft_trace(test, issue, id, id % 2 ? "odd" : "even");
	else if (is(verb, "done"))
		weft_trace(test, done, id);
	else if (is(verb, "flood"))
		while (id--)
			weft_trace(test, done, id);
	else if (is(verb, "sleep"))
		usleep(1000 * id);
	else if (is(verb, "echo"))
		echo((int)id);
	else if (is(verb, "await"))
		await_line();
	else if (is(verb, "jump"))
		try_jump(id);
	else if (is(verb, "alarm"))
		wait_for_alarm();
	else if (is(verb, "fibre"))
		begin_fibre();
	else if (is(verb, "resume"))
		swapcontext(&second, &fibre);
	else if (is(verb, "exec"))
		execlp("sh", "sh", "-c", "echo $$; read line", NULL);
	else if (is(verb, "mark"))
		DTRACE_PROBE(app, start);
	return NULL;
}

int main(void)
{
	for (char line[100]; fgets(line, sizeof(line), stdin); answer())
		obey(line);
	return 0;
}
