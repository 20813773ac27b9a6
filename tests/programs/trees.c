/* Calls that make known trees. The first argument names a scene, and the second is a count. */
#include <pthread.h>
#include <setjmp.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "common.h"

WEFT_SPAN(tree, job, WEFT_U64(id));
WEFT_SPAN(tree, step, WEFT_U64(id));
WEFT_EVENT(tree, note, WEFT_STRING(text));

#ifdef __clang__
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif

static volatile int sink;
static jmp_buf handler;
static ucontext_t home, fibres[2];
static char stacks[2][1 << 16];

PROBED int fn_leaf(int n)
{
	return n + 1;
}

PROBED int fn_work(int id)
{
	struct weft_span span = weft_enter(tree, job, id);
	weft_trace(tree, note, "a\033[31m\n");
	sink = fn_leaf(id);
	syscall(SYS_close, -1);
	weft_exit_with(&span, 5);
	return 2 * id;
}

PROBED int fn_recurse(int n)
{
	if (n)
		sink = fn_recurse(n - 1);
	return n;
}

PROBED int fn_middle(int n)
{
	return fn_leaf(n + 1);
}

PROBED int fn_tail(int n)
{
	return fn_middle(n + 1);
}

/* The call of unknown code makes Weft probe this return instruction for the whole chain. */
PROBED int chain_c(int n)
{
	pid_t (*volatile unknown)(void) = getpid;
	unknown();
	return n + 1;
}

PROBED int chain_b(int n)
{
	return chain_c(n + 1);
}

PROBED int chain_a(int n)
{
	return chain_b(n + 1);
}

PROBED int fn_throw(int n)
{
	if (n)
		longjmp(handler, 1);
	return 0;
}

PROBED int fn_try(int n)
{
	weft_trace(tree, note, "before");
	return fn_throw(n) + 1;
}

PROBED int fn_catch(int n)
{
	if (!setjmp(handler))
		sink = fn_try(n);
	weft_trace(tree, note, "after");
	sink = fn_leaf(n);
	return 0;
}

PROBED int fn_storm(int count)
{
	for (sink = 0; sink < count; sink++)
		if (!setjmp(handler))
			fn_throw(1);
	return fn_throw(0) + count;
}

PROBED int fn_yield(int id)
{
	swapcontext(&fibres[id], &home);
	return id;
}

static void fibre(int id)
{
	sink = fn_yield(id);
	sink = fn_leaf(id);
}

static void *resume(void *id)
{
	swapcontext(&home, &fibres[(long)id]);
	return NULL;
}

static void start_fibre(long id)
{
	getcontext(&fibres[id]);
	fibres[id].uc_stack = (stack_t){ .ss_sp = stacks[id], .ss_size = sizeof(stacks[id]) };
	fibres[id].uc_link = &home;
	makecontext(&fibres[id], (void (*)(void))fibre, 1, (int)id);
	resume((void *)id);
}

PROBED int fn_die(int n)
{
	sink = fn_leaf(n);
	if (n)
		pthread_exit(NULL);
	return 0;
}

static void *die(void *unused)
{
	pthread_setname_np(pthread_self(), "doomed\033");
	sink = fn_die(0);
	sink = fn_die(1);
	return unused;
}

static void run_thread(void *(*function)(void *))
{
	pthread_t thread;
	check(!pthread_create(&thread, NULL, function, NULL) && !pthread_join(thread, NULL));
}

static void spans(long count)
{
	struct weft_span job = weft_enter(tree, job, 0);
	for (long id = 0; id < count; id++) {
		struct weft_span step = weft_enter(tree, step, id);
		weft_trace(tree, note, "in");
		weft_exit(&step);
	}
	weft_exit(&job);
}

/* Stops at each step until a line comes, so that the test can pause the recording. */
static void wait_for_test(void)
{
	puts("0");
	fflush(stdout);
	check(getchar() == '\n');
}

static void steps_with_pause(void)
{
	struct weft_span job = weft_enter(tree, job, 0);
	wait_for_test();
	weft_trace(tree, note, "unseen");
	wait_for_test();
	weft_trace(tree, note, "seen");
	weft_exit(&job);
}

int main(int argc, char **argv)
{
	int n = argc > 2 ? (int)number(argv[2]) : 0;
	if (is(argv[1], "work")) {
		sink = fn_work(1);
		sink = fn_work(2);
	} else if (is(argv[1], "recurse")) {
		sink = fn_recurse(n);
	} else if (is(argv[1], "tail")) {
		sink = fn_tail(1);
		sink = fn_leaf(9);
	} else if (is(argv[1], "chain")) {
		sink = chain_a(1);
	} else if (is(argv[1], "jump")) {
		sink = fn_catch(0);
		sink = fn_catch(1);
		sink = fn_leaf(9);
	} else if (is(argv[1], "storm")) {
		sink = fn_storm(n);
	} else if (is(argv[1], "fibres")) {
		start_fibre(0);
		start_fibre(1);
		resume((void *)0);
		resume((void *)1);
	} else if (is(argv[1], "move")) {
		start_fibre(0);
		sink = fn_leaf(9);
		run_thread(resume);
	} else if (is(argv[1], "die")) {
		run_thread(die);
	} else if (is(argv[1], "spans")) {
		spans(n);
	} else if (is(argv[1], "pause")) {
		steps_with_pause();
	}
	return 0;
}
