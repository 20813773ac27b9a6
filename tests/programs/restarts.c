/*
 * Has the kernel abandon libweft's restartable sequences.
 * Usage: restarts faults|timer|locked-buffer COUNT
 *
 * It prints how many events it emitted, how many its handlers did, and how many of those handlers
 * had interrupted a sequence.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/time.h>

#include "common.h"
#include "pin.h"

WEFT_EVENT(test, tick, WEFT_U64(n));
WEFT_EVENT(test, one, WEFT_U64(n), WEFT_BYTES(a));
WEFT_EVENT(test, two, WEFT_U64(n), WEFT_BYTES(a), WEFT_BYTES(b));
WEFT_EVENT(test, signal, WEFT_U64(n));

enum { RUN = 300 };

static volatile sig_atomic_t signals, aborts;
static char *guarded;
static size_t guarded_size = 1;

/* The kernel has then moved the thread to an abort handler, which follows the signature. */
static void on_signal(int number, siginfo_t *info, void *argument)
{
	(void)info;
	const ucontext_t *context = argument;
#ifdef __x86_64__
	const char *at = (const char *)context->uc_mcontext.gregs[REG_RIP];
#else
	const char *at = (const char *)context->uc_mcontext.pc;
#endif
	if ((uintptr_t)at % 4096 >= 4)
		aborts += memcmp(at - 4, &(uint32_t){ RSEQ_SIG }, 4) == 0;
	if (number == SIGSEGV)
		check(mprotect(guarded, guarded_size, PROT_READ | PROT_WRITE) == 0);
	// This takes the place in the ring that the other event had begun to fill.
	weft_trace(test, signal, signals);
	signals++;
}

static void guard_buffer(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *end;
	do
		check(fgets(line, sizeof(line), maps));
	while (!strstr(line, "/buffer-"));
	guarded = (char *)strtoul(line, &end, 16);
	guarded_size = (char *)strtoul(end + 1, NULL, 16) - guarded;
	fclose(maps);
}

int main(int argc, char **argv)
{
	check(argc == 3);
	long page = getpagesize(), count = number(argv[2]), n = 0;
	char *memory =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(memory != MAP_FAILED);
	guarded = memory + page;
	char *run = guarded - RUN / 2;
	for (int i = 0; i < RUN; i++)
		run[i] = (char)i;
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	check(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);

	// Each copy faults half way.
	for (; is(argv[1], "faults") && n < count; n++) {
		check(mprotect(guarded, 1, PROT_NONE) == 0);
		if (n % 2)
			weft_trace(test, two, n, run, 10, run, RUN);
		else
			weft_trace(test, one, n, run, RUN);
	}
	// A count's sequence is too short for a timer to hit, so its store faults instead. The
	// first count finds its cell, which is for one CPU.
	if (is(argv[1], "locked-buffer")) {
		pin(sched_getcpu());
		weft_trace(test, tick, 0);
		guard_buffer();
		for (n = 1; n <= count; n++) {
			check(mprotect(guarded, guarded_size, PROT_READ) == 0);
			weft_trace(test, tick, n);
		}
	}
	// One at a time, so that a slow machine gets on between them.
	for (int armed = -1; is(argv[1], "timer") && aborts < count && signals < 1000 * count;
	     n++) {
		if (armed != signals) {
			armed = signals;
			setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { 0, 100 } }, NULL);
		}
		weft_trace(test, tick, n);
	}
	signal(SIGALRM, SIG_IGN);
	printf("%ld %d %d\n", n, signals, aborts);
	return 0;
}
