/* Reaches mark(), which emits an event and makes a system call, by many ways. Usage: stacks
 * SCENE... */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#include "common.h"

#define FRAME __attribute__((noinline))
/* After a call, so that it is no tail call. */
#define KEEP_FRAME() __asm__ volatile("")

WEFT_EVENT(test, mark, WEFT_U64(bytes), WEFT_STRING(note));
WEFT_EVENT(test, plain);
WEFT_SPAN(test, work);

FRAME void mark(uint64_t bytes)
{
	weft_trace(test, mark, bytes, "note");
	syscall(SYS_getppid);
	KEEP_FRAME();
}

static inline __attribute__((always_inline)) void inlined(uint64_t bytes)
{
	mark(bytes);
	KEEP_FRAME();
}

static FRAME int compare(const void *a, const void *b)
{
	inlined(100);
	return *(const int *)a - *(const int *)b;
}

FRAME void sort(void)
{
	qsort((int[]){ 2, 1 }, 2, sizeof(int), compare);
	KEEP_FRAME();
}

static FRAME void handle(int signal)
{
	mark(signal);
	KEEP_FRAME();
}

FRAME void in_signal(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle }, NULL);
	raise(SIGUSR1);
	KEEP_FRAME();
}

static FRAME void *start(void *unused)
{
	sort();
	return unused;
}

FRAME void in_thread(void)
{
	pthread_t thread;
	check(pthread_create(&thread, NULL, start, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

FRAME void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		mark(1);
	KEEP_FRAME();
}

FRAME void deep(void)
{
	recurse(200);
	KEEP_FRAME();
}

FRAME void wide(void)
{
	char untouched[40000];
	__asm__ volatile("" : : "r"(untouched));
	mark(1);
	KEEP_FRAME();
}

/* With nothing that can be read on either side. */
static stack_t lone_stack(void)
{
	enum { SIZE = 1 << 16 };
	char *memory = mmap(NULL, (size_t)3 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(mprotect(memory + SIZE, SIZE, PROT_READ | PROT_WRITE) == 0);
	return (stack_t){ memory + SIZE, 0, SIZE };
}

FRAME void on_alternate(void)
{
	stack_t stack = lone_stack();
	check(sigaltstack(&stack, NULL) == 0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	KEEP_FRAME();
}

FRAME void in_coroutine(void)
{
	ucontext_t outer, inner;
	getcontext(&inner);
	inner.uc_stack = lone_stack();
	inner.uc_link = &outer;
	makecontext(&inner, sort, 0);
	swapcontext(&outer, &inner);
}

static volatile sig_atomic_t alarms;

static FRAME void handle_alarm(int signal)
{
	weft_trace(test, mark, signal, "nested");
	alarms++;
}

FRAME void nested(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = handle_alarm }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	long count = 0;
	for (; alarms < 20 && count < 20000; count++)
		weft_trace(test, mark, 0, "outer");
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("%ld\n", count + alarms);
}

FRAME void in_library(void)
{
	void *library = dlopen("./libcalls_back.so", RTLD_NOW);
	check(library);
	((void (*)(void (*)(void)))dlsym(library, "call_back"))(sort);
	KEEP_FRAME();
}

FRAME void generated(void)
{
	// It keeps a frame pointer, and calls its argument.
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "wx");
	check(map && page != MAP_FAILED);
	fprintf(map, "%lx 8 js::</text><script>alert(1)</script>]]>;\033\n", (uintptr_t)page);
	fclose(map);
	puts(path);
	((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)))(sort);
	KEEP_FRAME();
}

FRAME void other_forms(void)
{
	weft_trace(test, plain);
	weft_scope(test, work);
	weft_tracef("%s", "text");
}

FRAME uint64_t churn(uint64_t state)
{
	for (int i = 0; i < 100000; i++)
		state = state * 6364136223846793005 + (state >> 7);
	return state;
}

FRAME void busy(void)
{
	// On a slow machine, starting up and being sampled can take all of that time.
	volatile uint64_t state = 1;
	for (int rounds = 0; rounds < 50 || clock() < CLOCKS_PER_SEC / 4; rounds++)
		for (int i = 0; i < 10; i++)
			state = churn(state);
}

FRAME void read_clock(void)
{
	for (int rounds = 0; rounds < 20 || clock() < CLOCKS_PER_SEC / 4; rounds++)
		for (int i = 0; i < 10000; i++)
			now();
}

FRAME void doze(void)
{
	usleep(300000);
	KEEP_FRAME();
}

FRAME void touch(void)
{
	volatile char *pages = mmap(NULL, (size_t)50 * 4096, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	printf("%p\n", (void *)pages);
	mark(0);
	for (size_t i = 0; i < 50; i++)
		pages[i * 4096 + i] = 1;
	mark(0);
	KEEP_FRAME();
}

FRAME void await_line(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "sort", sort },
		{ "signal", in_signal },
		{ "thread", in_thread },
		{ "deep", deep },
		{ "wide", wide },
		{ "alternate", on_alternate },
		{ "coroutine", in_coroutine },
		{ "nested", nested },
		{ "library", in_library },
		{ "generated", generated },
		{ "forms", other_forms },
		{ "busy", busy },
		{ "clock", read_clock },
		{ "doze", doze },
		{ "touch", touch },
		{ "await", await_line },
	};
	for (int at = 1; at < argc; at++)
		for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
			if (is(argv[at], scenes[i].name))
				scenes[i].play();
	return 0;
}
