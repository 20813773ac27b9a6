/*
 * A program that leaves a tracer's agent little room. Its argument names what it does between two
 * calls of work(). With -DPLUGIN, it is a library that has a marker with a semaphore.
 */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

long work(long n);

#ifdef PLUGIN
unsigned short plugin_mark_semaphore __attribute__((section(".probes")));

long work(long n)
{
	if (plugin_mark_semaphore)
		STAP_PROBE1(plugin, mark, n);
	return 7 * n;
}
#else
enum { PAGE = 4096, AUTODISARM = INT_MIN };

static volatile long total;

__attribute__((noinline)) long work(long n)
{
	return total += n;
}

static void handle(int number)
{
	work(number);
}

/* The stack has `room` below the kernel's frame, and then a guard page. */
static stack_t set_signal_stack(size_t room, int flags)
{
	char *memory =
		mmap(NULL, 32L * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(memory, 4L * PAGE, PROT_NONE);
	stack_t stack = { .ss_sp = memory + 4L * PAGE,
			  .ss_flags = flags,
			  .ss_size = getauxval(AT_MINSIGSTKSZ) + room };
	if (sigaltstack(&stack, NULL) != 0)
		exit(1);
	return stack;
}

static void handle_on_signal_stack(int number, void (*handler)(int))
{
	sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
}

static void use_small_signal_stack(const char *variant)
{
	set_signal_stack(1280, strstr(variant, "disarmed") ? AUTODISARM : 0);
	static char too_small[1024];
	if (strstr(variant, "after-failure") &&
	    sigaltstack(&(stack_t){ too_small, 0, sizeof(too_small) }, NULL) == 0)
		exit(1);
	handle_on_signal_stack(SIGUSR1, handle);
	for (int i = 0; i < 3; i++)
		raise(SIGUSR1);
	sigset_t blocked;
	sigprocmask(SIG_SETMASK, NULL, &blocked);
	printf("blocked %d\n", sigismember(&blocked, SIGTERM));
}

static volatile sig_atomic_t nested_count;

static void count_nested(int number)
{
	nested_count += number > 0;
}

static void work_until_interrupted(int number)
{
	for (int before = nested_count; nested_count == before;)
		work(number);
}

/* Has each signal that can be handled interrupt a handler, on a stack with room for little else. */
static void nest_signals(void)
{
	set_signal_stack(getauxval(AT_MINSIGSTKSZ) + 2048, 0);
	handle_on_signal_stack(SIGUSR1, work_until_interrupted);
	for (int number = 1; number <= SIGRTMIN; number++) {
		timer_t timer;
		if (number == SIGUSR1 || signal(number, SIG_IGN) == SIG_ERR)
			continue;
		handle_on_signal_stack(number, count_nested);
		timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = number }, &timer);
		timer_settime(timer, 0, &(struct itimerspec){ { 0, 500000 }, { 0, 500000 } }, NULL);
		for (int i = 0; i < 8; i++)
			raise(SIGUSR1);
		timer_delete(timer);
	}
}

/* Changes between two tiny stacks, while a timer's handler calls work() on the usual stack. */
static void change_signal_stacks(void)
{
	stack_t stacks[] = { set_signal_stack(1280, 0), set_signal_stack(1280, 0) };
	handle_on_signal_stack(SIGUSR1, handle);
	signal(SIGALRM, handle);
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	timer_t timer;
	timer_create(CLOCK_MONOTONIC, NULL, &timer);
	for (int i = 0; i < 4000; i++) {
		// The delays vary, so that some signals come between the probe and the call.
		timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 + 5 * i },
			      NULL);
		sigaltstack(&stacks[i % 2], NULL);
		sigprocmask(SIG_BLOCK, &alarm, NULL);
		raise(SIGUSR1);
		sigprocmask(SIG_UNBLOCK, &alarm, NULL);
	}
}

static inline __attribute__((always_inline)) void own_syscall(long number, long a, long b, long c)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c)
			 : "rcx", "r11", "memory");
}

/* Installs a filter that kills the process for any call but exit_group. */
static void confine(void)
{
	static struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	static const struct sock_fprog program = { sizeof(code) / sizeof(*code), code };
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	own_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program);
}

/* `call` is a number, which may be followed by a colon and the call's first argument. */
static void run_without_call(const char *call, char **command)
{
	char *rest;
	unsigned number = strtoul(call, &rest, 10);
	unsigned first = *rest ? strtoul(rest + 1, NULL, 10) : 0;
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 0, *rest != 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 6, code });
	execv(*command, command);
	exit(1);
}

#ifndef STATIC
/* Unloads the plugin while no file can be opened, and then uses its semaphore's page for data. */
static void reuse_semaphore(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);
	unsigned short *semaphore = dlsym(plugin, "plugin_mark_semaphore");
	printf("raised %d\n", *semaphore);
	struct rlimit usual;
	getrlimit(RLIMIT_NOFILE, &usual);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max });
	dlclose(plugin);
	setrlimit(RLIMIT_NOFILE, &usual);
	char *page = (char *)semaphore - (size_t)semaphore % PAGE;
	if (mmap(page, PAGE, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != page)
		exit(1);
	*semaphore = 1000;
	fflush(stdout);
	getchar();
	work(0);
	printf("data %d\n", *(volatile unsigned short *)semaphore);
}
#endif

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	if (strcmp(argv[1], "confine") == 0)
		confine();
	if (strcmp(argv[1], "forbid") == 0)
		run_without_call(argv[2], argv + 3);
	work(1);
	if (strcmp(argv[1], "signal-stack") == 0)
		use_small_signal_stack(argc > 2 ? argv[2] : "");
	if (strcmp(argv[1], "nested-signals") == 0)
		nest_signals();
	if (strcmp(argv[1], "changing-stacks") == 0)
		change_signal_stacks();
	if (strcmp(argv[1], "exec") == 0)
		own_syscall(SYS_execve, (long)argv[2], (long)(argv + 2), (long)(argv + argc));
#ifndef STATIC
	if (strcmp(argv[1], "semaphore") == 0)
		reuse_semaphore(argv[2]);
#endif
	work(2);
	return 7;
}
#endif
