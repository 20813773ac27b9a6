/* Functions to patch that signals, faults and cancellation interrupt. Build it with -fexceptions.
 */
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#include "unaware.h"

enum { PAGE = 4096, SIGNALS = 1000 };

static volatile long handled, handled_sum;

PROBED long work(long n, const char *text)
{
	__asm__ volatile("" : "+r"(n), "+r"(text));
	return 3 * n;
}

static void set_timer(long microseconds)
{
	struct timeval period = { 0, microseconds };
	check(setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL) == 0);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };
	check(sigaction(number, &action, NULL) == 0);
}

/* Calls work() until the handler has counted enough signals. Returns how often it did. */
static long work_under_signals(void)
{
	long calls = 0;
	set_timer(100);
	while (handled < SIGNALS) {
		check(work(calls, "main") == 3 * calls);
		calls++;
		// The delay keeps the trace small.
		for (uint64_t until = now() + 15000; now() < until;)
			continue;
	}
	set_timer(0);
	return calls;
}

PROBED void on_alarm(int number, siginfo_t *info, void *context)
{
	__asm__ volatile("" : : "r"(number), "r"(info), "r"(context));
	if (handled < SIGNALS)
		handled_sum += work(-++handled, "handler");
	else // On a slow machine, the handlers could leave the main thread no time to do this.
		set_timer(0);
}

/* The argument is how many bytes the handler's stack has below the kernel's signal frame. */
static void play_signals(char **arguments)
{
	size_t size = getauxval(AT_MINSIGSTKSZ) + number(arguments[0]);
	char *guard =
		mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(mprotect(guard, PAGE, PROT_NONE) == 0);
	check(sigaltstack(&(stack_t){ guard + PAGE, 0, size }, NULL) == 0);
	handle(SIGALRM, on_alarm, SA_ONSTACK);
	// The process's first event, which takes the most stack, is in the handler.
	raise(SIGALRM);
	printf("%ld\n", work_under_signals());
	check(handled_sum == -3L * SIGNALS * (SIGNALS + 1) / 2);
}

static void *outermost;
static long whole, short_in_trampoline;

static void on_alarm_unwind(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	void *frames[64];
	int count = backtrace(frames, 64);
	void *interrupted = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	whole += frames[count - 1] == outermost;
	short_in_trampoline += frames[count - 1] == interrupted;
	handled++;
}

/* Prints how many backtraces were whole, how many ended at once, and how many there were. */
static void play_unwind(char **arguments)
{
	(void)arguments;
	void *frames[64];
	outermost = frames[backtrace(frames, 64) - 1];
	handle(SIGALRM, on_alarm_unwind, 0);
	set_timer(200);
	for (long n = 0; handled < SIGNALS / 2; n++)
		work(n, "main");
	set_timer(0);
	printf("%ld %ld %ld\n", whole, short_in_trampoline, handled);
}

static sem_t is_ready;
static atomic_int cleaned, waiter;

static void clean_up(void *unused)
{
	(void)unused;
	cleaned++;
}

PROBED void wait_for_ever(long depth)
{
	pthread_cleanup_push(clean_up, NULL);
	if (depth)
		wait_for_ever(depth - 1);
	sem_post(&is_ready);
	pause();
	pthread_cleanup_pop(0);
}

static void *wait_in_thread(void *unused)
{
	waiter = gettid();
	wait_for_ever(work(1, unused));
	return NULL;
}

static void *spin_in_thread(void *unused)
{
	work(0, unused);
	sem_post(&is_ready);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	while (work(1, unused))
		continue;
	return NULL;
}

/* The C library allows asynchronous cancellation just before the thread sleeps. */
static void await_sleep(void)
{
	char path[64], call[16] = { 0 };
	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", waiter);
	while (number(call) != SYS_pause) {
		usleep(100);
		int fd = open(path, O_RDONLY);
		check(read(fd, call, sizeof(call) - 1) > 0 && close(fd) == 0);
	}
}

static void await_moment(void)
{
	usleep(100);
}

static void cancel_threads(void *(*run)(void *), void (*await)(void), long count)
{
	sem_init(&is_ready, 0, 0);
	for (long i = 0; i < count; i++) {
		pthread_t thread;
		void *result;
		check(pthread_create(&thread, NULL, run, NULL) == 0 && sem_wait(&is_ready) == 0);
		await();
		check(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
		check(result == PTHREAD_CANCELED);
	}
	printf("%d %ld\n", cleaned, work(-1, "last"));
}

static void play_cancel(char **arguments)
{
	cancel_threads(wait_in_thread, await_sleep, number(arguments[0]));
}

static void play_cancel_anywhere(char **arguments)
{
	cancel_threads(spin_in_thread, await_moment, number(arguments[0]));
}

long load(const long *from);
ASM_FUNCTION(load, "mov (%rdi), %rax; add $1, %rax; add $1, %rax; ret");

static long *locked;

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)number;
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	check(info->si_addr == locked && registers[REG_RDI] == (greg_t)locked);
	check(mprotect(locked, PAGE, PROT_READ | PROT_WRITE) == 0);
	*locked = work(++handled, "fault");
}

static void play_fault(char **arguments)
{
	locked = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	handle(SIGSEGV, on_fault, 0);
	for (long i = 0; i < number(arguments[0]); i++) {
		printf("%ld\n", load(locked));
		check(mprotect(locked, PAGE, PROT_NONE) == 0);
	}
}

ASM_FUNCTION(begin_fibre, "mov $7, %edi; jmp end_fibre");
ASM_FUNCTION(end_fibre, "xor %ebp, %ebp; call _exit; ud2");

/* Jumps to a function with an empty stack, above which nothing can be read. */
static void play_empty_stack(char **arguments)
{
	(void)arguments;
	char *stack = mmap(NULL, 17L * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(mprotect(stack, 16L * PAGE, PROT_READ | PROT_WRITE) == 0);
	__asm__ volatile("mov %0, %%rsp; jmp begin_fibre" : : "r"(stack + 16L * PAGE));
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "signals", play_signals }, { "unwind", play_unwind },
		{ "cancel", play_cancel },   { "cancel-anywhere", play_cancel_anywhere },
		{ "fault", play_fault },     { "empty-stack", play_empty_stack },
	};
	return argc > 1 ? play_scene(scenes, argv) : 2;
}
