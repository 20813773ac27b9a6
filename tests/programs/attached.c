/*
 * A process to attach to. It knows nothing of weft. It reads lines of the form COMMAND [ARGUMENT],
 * and answers each with a number. With -DLIBRARY, this is a library for the command "load".
 */
#define _SDT_HAS_SEMAPHORES 1 // NOLINT(bugprone-reserved-identifier): sys/sdt.h reads this name

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

#ifdef __clang__
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif
#define UNUSED __attribute__((unused))

#ifdef LIBRARY
PROBED long triple(long n)
{
	return 3 * n;
}
#else

__attribute__((section(".probes"))) volatile unsigned short attached_added_semaphore;

PROBED long add(long a, long b)
{
	if (attached_added_semaphore)
		STAP_PROBE1(attached, added, a);
	return a + b;
}

static long call_add(const char *count)
{
	long sum = 0;
	for (long i = 0; i < number(count); i++)
		sum += add(i, 3 * i);
	return sum;
}

/*
 * Both functions return their argument plus 2, and begin with instructions of which a patch must
 * replace several. A thread spends most of its time at the third of dawdle(). The second of
 * load_from() reads *from, so it faults if that is NULL.
 */
#define RETURN_PLUS_2 "pop %rax; add $1, %rax; add $1, %rax; add $0, %rax; ret"

PROBED __attribute__((naked)) long dawdle(UNUSED long n)
{
	__asm__("push %rdi; pause;" RETURN_PLUS_2);
}

PROBED __attribute__((naked)) long load_from(UNUSED long n, UNUSED const char *from)
{
	__asm__("push %rdi; mov (%rsi), %cl;" RETURN_PLUS_2);
}

enum { THREADS_MAX = 16, SIGNAL_STACK_SIZE = 1 << 16 };

static pthread_t threads[THREADS_MAX];
static int thread_count;
static atomic_bool should_end;
static atomic_long rounds;

static void start_thread(void *(*run)(void *), void *argument)
{
	check(thread_count < THREADS_MAX);
	check(pthread_create(&threads[thread_count++], NULL, run, argument) == 0);
}

static void answer(long value)
{
	check(dprintf(STDOUT_FILENO, "%ld\n", value) > 0);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	check(sigaction(signal, &action, NULL) == 0);
}

static void use_signal_stack(void)
{
	static char stacks[THREADS_MAX][SIGNAL_STACK_SIZE];
	static atomic_int used;
	stack_t stack = { .ss_sp = stacks[used++ % THREADS_MAX], .ss_size = SIGNAL_STACK_SIZE };
	check(sigaltstack(&stack, NULL) == 0);
}

/* Threads that work, are interrupted by handlers that sleep, and come and go. */

static void *work_briefly(void *unused)
{
	for (long i = 0; i < 100; i++) {
		check(dawdle(i) == i + 2);
		check(add(i, 7) == i + 7);
	}
	rounds++;
	return unused;
}

static void *work(void *has_signal_stack)
{
	if (has_signal_stack)
		use_signal_stack();
	while (!should_end)
		work_briefly(NULL);
	return NULL;
}

static void sleep_in_handler(UNUSED int signal, UNUSED siginfo_t *info, UNUSED void *context)
{
	usleep(3000);
}

static void *create_and_interrupt(void *unused)
{
	while (!should_end) {
		pthread_t thread;
		check(pthread_create(&thread, NULL, work_briefly, NULL) == 0);
		check(pthread_join(thread, NULL) == 0);
		for (int i = 0; i < 2; i++)
			pthread_kill(threads[i], SIGUSR2);
		usleep(3200);
	}
	return unused;
}

static long churn(UNUSED const char *argument)
{
	handle(SIGUSR2, sleep_in_handler);
	start_thread(work, NULL);
	start_thread(work, "with a signal stack");
	start_thread(create_and_interrupt, NULL);
	return 0;
}

/* A thread whose signal frame leads back into the middle of load_from(), until "join". */

static atomic_int parked_count;

static void park_in_handler(UNUSED int signal, UNUSED siginfo_t *info, void *context)
{
	parked_count++;
	while (!should_end)
		usleep(1000);
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RSI] = (greg_t) "readable";
}

static void *fault(void *has_signal_stack)
{
	if (has_signal_stack)
		use_signal_stack();
	check(load_from(40, NULL) == 42);
	return NULL;
}

static long park(UNUSED const char *argument)
{
	handle(SIGSEGV, park_in_handler);
	start_thread(fault, NULL);
	start_thread(fault, "with a signal stack");
	while (parked_count < 2)
		usleep(1000);
	return atomic_exchange(&parked_count, 0);
}

static void stop_on_return(UNUSED int signal, UNUSED siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RSI] = (greg_t) "readable";
	// The signal stays pending until the handler has returned.
	sigset_t set;
	sigfillset(&set);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	raise(SIGTSTP);
}

/* Stops the process with its thread in the middle of load_from(). */
static long stop_in_window(UNUSED const char *argument)
{
	handle(SIGSEGV, stop_on_return);
	// The kernel discards SIGTSTP unless the group has a parent elsewhere in its session.
	check(setpgid(0, 0) == 0);
	return load_from(40, NULL);
}

static long join(UNUSED const char *argument)
{
	should_end = true;
	while (thread_count)
		check(pthread_join(threads[--thread_count], NULL) == 0);
	should_end = false;
	return atomic_exchange(&rounds, 0);
}

/* Waits that only SIGUSR1 may end. */

static _Thread_local volatile bool was_signalled;
static const char *const waits[] = { "epoll_wait", "epoll_pwait", "sigtimedwait",
				     "sigsuspend", "nanosleep",	  "poll",
				     "pselect",	   "recv",	  "read" };

static void note_signal(UNUSED int signal, UNUSED siginfo_t *info, UNUSED void *context)
{
	was_signalled = true;
}

static long wait_once(const char *kind, int epoll_fd, int socket_fd)
{
	struct timespec hour = { 3600, 0 };
	struct epoll_event event;
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGPWR);
	if (is(kind, "epoll_wait"))
		return epoll_wait(epoll_fd, &event, 1, 3600000);
	if (is(kind, "epoll_pwait"))
		return epoll_pwait(epoll_fd, &event, 1, -1, &set);
	if (is(kind, "sigtimedwait"))
		return sigtimedwait(&set, NULL, &hour);
	if (is(kind, "sigsuspend"))
		return sigsuspend(&set);
	if (is(kind, "nanosleep"))
		return nanosleep(&hour, NULL);
	if (is(kind, "poll"))
		return poll(NULL, 0, 3600000);
	if (is(kind, "pselect"))
		return pselect(0, NULL, NULL, NULL, &hour, &set);
	if (is(kind, "read"))
		return read(socket_fd, &event, 1);
	// With a timeout, the kernel does not repeat the call by itself.
	check(setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof(hour)) == 0);
	return recv(socket_fd, &event, 1, 0);
}

static void *await_signal(void *kind)
{
	int sockets[2], epoll_fd = epoll_create1(0);
	check(epoll_fd >= 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	sigset_t before = { 0 }, after = { 0 };
	pthread_sigmask(SIG_BLOCK, NULL, &before);
	was_signalled = false;
	check(wait_once(kind, epoll_fd, sockets[0]) == -1 && errno == EINTR);
	check(was_signalled);
	pthread_sigmask(SIG_BLOCK, NULL, &after);
	check(memcmp(&before, &after, sizeof(uint64_t)) == 0);
	close(epoll_fd);
	close(sockets[0]);
	close(sockets[1]);
	return NULL;
}

/* The first thread waits in the given way, and one more thread in each way. It answers twice. */
static long wait_in_all_ways(const char *kind)
{
	handle(SIGUSR1, note_signal);
	for (size_t i = 0; i < sizeof(waits) / sizeof(*waits); i++)
		start_thread(await_signal, (void *)waits[i]);
	answer(thread_count);
	await_signal((void *)kind);
	for (int i = 0; i < thread_count; i++)
		pthread_kill(threads[i], SIGUSR1);
	return join(NULL);
}

/* Signals that are counted. */

static atomic_long signal_count;

static void count_signal(UNUSED int signal, UNUSED siginfo_t *info, UNUSED void *context)
{
	signal_count++;
}

static long count_signals(const char *signal)
{
	handle((int)number(signal), count_signal);
	return signal_count;
}

static long change_mask(int how, const char *signal)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, (int)number(signal));
	return pthread_sigmask(how, &set, NULL);
}

static long block(const char *signal)
{
	return change_mask(SIG_BLOCK, signal);
}

static long unblock(const char *signal)
{
	return change_mask(SIG_UNBLOCK, signal);
}

/* Other things that a process does. */

static long own_pid(UNUSED const char *argument)
{
	return getpid();
}

static long semaphore(UNUSED const char *argument)
{
	return attached_added_semaphore;
}

static long address_of_add(UNUSED const char *argument)
{
	return (long)add;
}

/* The child takes over the dialogue until "exit", which the parent answers with its status. */
static long fork_child(UNUSED const char *argument)
{
	int status;
	pid_t child = fork();
	if (!child) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		return getpid();
	}
	check(waitpid(child, &status, 0) == child);
	return status;
}

static long exit_now(UNUSED const char *argument)
{
	_exit(0);
}

static long execute_self(UNUSED const char *argument)
{
	return execl("/proc/self/exe", "attached", NULL);
}

#ifndef STATIC
static long load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	check(library);
	long result = ((long (*)(long))dlsym(library, "triple"))(14);
	check(dlclose(library) == 0);
	return result;
}

/* Keeps one library loaded, or none if there is no path. */
static long keep_loaded(const char *path)
{
	static void *library;
	check(!library || dlclose(library) == 0);
	library = path ? dlopen(path, RTLD_NOW) : NULL;
	return library != NULL;
}
#endif

static long confine(UNUSED const char *argument)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_gettid, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code });
}

static void *idle(void *is_confined)
{
	check(!is_confined || confine(NULL) == 0);
	parked_count++;
	while (!should_end)
		usleep(10000);
	return NULL;
}

static long start_idlers(long count, void *are_confined)
{
	for (long i = 0; i < count; i++)
		start_thread(idle, are_confined);
	while (parked_count < count)
		usleep(1000);
	return atomic_exchange(&parked_count, 0);
}

static long add_threads(const char *count)
{
	return start_idlers(number(count), NULL);
}

static long add_confined_thread(UNUSED const char *argument)
{
	return start_idlers(1, "confined");
}

static bool has_input(int milliseconds)
{
	return poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, milliseconds) > 0;
}

static void *execute_until_input(void *unused)
{
	// Copying these keeps the thread in the kernel for long enough to meet an attach there.
	static char *arguments[20000] = { "attached" };
	size_t count = has_input(1) ? 1 : sizeof(arguments) / sizeof(*arguments) - 1;
	for (size_t i = 1; i < count; i++)
		arguments[i] = "again";
	check(execv("/proc/self/exe", arguments) == 0);
	return unused;
}

/* Until the next line, a thread that is not the first keeps executing this program. */
static long keep_executing(UNUSED const char *argument)
{
	for (int i = 0; i < 8; i++)
		start_thread(idle, NULL);
	start_thread(execute_until_input, NULL);
	return pause();
}

/* Until the next line, it keeps forking children that call add(). */
static long keep_forking(UNUSED const char *argument)
{
	long count = 0;
	for (int status; !has_input(0); count++) {
		if (!fork())
			_exit(call_add("5") != 40 || usleep(2000));
		if (count >= 4)
			check(wait(&status) > 0 && status == 0);
	}
	for (int status; wait(&status) > 0;)
		check(status == 0);
	return count;
}

static void *converse(void *unused);

static long end_first_thread(UNUSED const char *argument)
{
	start_thread(converse, NULL);
	answer(0);
	pthread_exit(NULL);
}

static long become(const char *user)
{
	check(setgid(number(user)) == 0);
	return setuid(number(user));
}

static long forbid_writable_code(UNUSED const char *argument)
{
	enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
	return prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0);
}

/* As V8 does, this maps a page of the program's code a second time. */
static long map_code_again(UNUSED const char *argument)
{
	enum { PAGE = 4096 };
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	check(fd >= 0);
	char *room = mmap(NULL, 64L * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(mmap(room + 32L * PAGE, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd,
		   3L * PAGE) != MAP_FAILED);
	return close(fd);
}

static long forbid_cycle_counter(UNUSED const char *argument)
{
	return prctl(PR_SET_TSC, PR_TSC_SIGSEGV, 0, 0, 0);
}

static void *add_without_counter(void *unused)
{
	check(forbid_cycle_counter(NULL) == 0);
	parked_count++;
	while (!should_end)
		usleep(1000);
	rounds += add(1, 2);
	return unused;
}

/* The thread calls add() when it is joined. */
static long add_thread_without_counter(UNUSED const char *argument)
{
	start_thread(add_without_counter, NULL);
	while (!parked_count)
		usleep(1000);
	return atomic_exchange(&parked_count, 0);
}

#ifndef STATIC
/* As Wine does, this has the kernel raise SIGSYS for system calls that are not the C library's. */
static long dispatch_syscalls(UNUSED const char *argument)
{
	enum { LIBRARY_CODE_SIZE = 1536 << 10 };
	Dl_info library;
	check(dladdr(dlsym(RTLD_DEFAULT, "read"), &library));
	return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, library.dli_fbase,
		     LIBRARY_CODE_SIZE, 0);
}
#endif

static const struct {
	const char *name;
	long (*run)(const char *argument);
} commands[] = {
	{ "pid", own_pid },
	{ "add", call_add },
	{ "address", address_of_add },
	{ "semaphore", semaphore },
	{ "churn", churn },
	{ "park", park },
	{ "stop-in-window", stop_in_window },
	{ "threads", add_threads },
	{ "join", join },
	{ "wait", wait_in_all_ways },
	{ "count", count_signals },
	{ "block", block },
	{ "unblock", unblock },
	{ "fork", fork_child },
	{ "exit", exit_now },
	{ "exec", execute_self },
	{ "keep-executing", keep_executing },
	{ "keep-forking", keep_forking },
	{ "end-first-thread", end_first_thread },
	{ "become", become },
	{ "forbid-counter", forbid_cycle_counter },
	{ "thread-without-counter", add_thread_without_counter },
	{ "map-again", map_code_again },
	{ "mdwe", forbid_writable_code },
#ifndef STATIC
	{ "load", load },
	{ "keep-loaded", keep_loaded },
	{ "dispatch", dispatch_syscalls },
#endif
	{ "confine", confine },
	{ "confine-thread", add_confined_thread },
};

/* Reads no further than the line, so that a child or a new program finds the next. */
static bool read_line(char *line, size_t size)
{
	size_t length = 0;
	while (length < size - 1 && TEMP_FAILURE_RETRY(read(STDIN_FILENO, line + length, 1)) == 1 &&
	       line[length] != '\n')
		length++;
	line[length] = '\0';
	return length;
}

static void *converse(UNUSED void *unused)
{
	for (char line[4096]; read_line(line, sizeof(line));) {
		char *argument = line;
		strsep(&argument, " ");
		size_t i = 0;
		while (!is(commands[i].name, line))
			check(++i < sizeof(commands) / sizeof(*commands));
		answer(commands[i].run(argument));
	}
	_exit(0);
}

int main(int argc, UNUSED char **argv)
{
	// Where Yama is active, only ancestors could attach otherwise.
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (argc > 1)
		keep_executing(NULL);
	converse(NULL);
}
#endif
