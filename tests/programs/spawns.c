/* A program to patch that starts processes, loads libraries and restricts itself. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "unaware.h"

enum { SET_MDWE = 65, MDWE_REFUSE_EXEC_GAIN = 1 };

/* The arguments let a test compare an event's ids with the truth. */
PROBED int mark(int step, long pid, long tid)
{
	__asm__ volatile("" : "+r"(step), "+r"(pid), "+r"(tid));
	return step;
}

static int step(int n)
{
	return mark(n, syscall(SYS_getpid), syscall(SYS_gettid));
}

static void await(pid_t child, int expected)
{
	int status;
	check(waitpid(child, &status, 0) == child && status == expected << 8);
}

static void *step_in_thread(void *n)
{
	step((int)(intptr_t)n);
	return NULL;
}

static int step_in_clone(void *n)
{
	return step((int)(intptr_t)n);
}

static void play_step(char **arguments)
{
	step((int)number(arguments[0]));
}

/* Takes the steps 1 to 16 in order. The odd ones are the first process's own. */
static void play_family(char **arguments)
{
	char *self = arguments[-2];
	static char stack[1 << 16];
	step(1);
	pid_t child = fork();
	if (!child)
		_exit(step(2));
	await(child, 2);
	step(3);
	// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	if (!(child = vfork()))
		_exit(step(4));
	// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	await(child, 4);
	step(5);
	check(!posix_spawn(&child, self, NULL, NULL, (char *[]){ self, "step", "6", NULL },
			   environ));
	await(child, 7);
	step(7);
	if (!(child = (pid_t)syscall(SYS_fork)))
		_exit(step(8));
	await(child, 8);
	step(9);
	await(clone(step_in_clone, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD,
		    (void *)10),
	      10);
	// The second thread gets the first one's stack.
	for (intptr_t n = 11; n <= 13; n += 2) {
		pthread_t thread;
		step((int)n);
		check(pthread_create(&thread, NULL, step_in_thread, (void *)(n + 1)) == 0);
		check(pthread_join(thread, NULL) == 0);
	}
	check(execl("/no/such/program", "none", NULL) < 0 && errno == ENOENT);
	step(15);
	execl(self, self, "step", "16", NULL);
}

/* Returns the address of the library's function, which it has called. */
static uintptr_t call_library(const char *path, long n)
{
	void *library = dlopen(path, RTLD_NOW);
	check(library);
	long (*function)(long) = (long (*)(long))dlsym(library, "in_library");
	printf("%ld\n", function(n));
	check(dlclose(library) == 0);
	return (uintptr_t)function;
}

static long mapped_pages(void)
{
	char text[64] = { 0 };
	int fd = open("/proc/self/statm", O_RDONLY);
	check(read(fd, text, sizeof(text) - 1) > 0 && close(fd) == 0);
	return number(text);
}

/* Loads two libraries in turn, which take the same place, and checks that nothing is left over. */
static void play_reload(char **arguments)
{
	long pages = 0, shared_places = 0;
	for (long n = 0; n < number(arguments[2]); n++) {
		uintptr_t first = call_library(arguments[0], n);
		shared_places += call_library(arguments[1], n) >> 12 == first >> 12;
		pages = n == 2 ? mapped_pages() : pages;
	}
	check(shared_places > 0);
	check(mapped_pages() == pages);
}

/* Maps a library's code by hand, and checks that loading the library leaves that copy alone. */
static void play_remap(char **arguments)
{
	enum { PAGE = 4096 };
	char before[PAGE];
	const char *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE,
				open(arguments[0], O_RDONLY), PAGE);
	check(code != MAP_FAILED);
	memcpy(before, code, PAGE);
	call_library(arguments[0], 1);
	check(memcmp(before, code, PAGE) == 0);
}

static void *load_in_thread(void *path)
{
	for (long n = 0; n < 100; n++)
		call_library(path, 0);
	return NULL;
}

/* Forks while two threads each load and unload a library. */
static void play_crowd(char **arguments)
{
	pthread_t threads[2];
	for (int i = 0; i < 2; i++)
		check(pthread_create(&threads[i], NULL, load_in_thread, arguments[i]) == 0);
	for (int n = 0; n < 50; n++) {
		pid_t child = fork();
		if (!child)
			_exit(step(n));
		await(child, n);
	}
	for (int i = 0; i < 2; i++)
		check(pthread_join(threads[i], NULL) == 0);
}

static void filter_call(unsigned call, unsigned action)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(code) / sizeof(*code), code };
	check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
}

static void restrict_self(const char *how)
{
	if (is(how, "mdwe") || is(how, "mdwe-and-no-pwrite"))
		check(prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0, 0, 0) == 0 || errno == EINVAL);
	if (is(how, "no-pwrite") || is(how, "mdwe-and-no-pwrite"))
		filter_call(SYS_pwrite64, SECCOMP_RET_ERRNO | EPERM);
	if (is(how, "no-files"))
		check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4, 4 }) == 0);
	if (is(how, "harmless"))
		filter_call(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
	if (is(how, "deadly"))
		filter_call(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
	if (is(how, "no-reads"))
		filter_call(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM);
}

/* After the restriction, it takes a step, loads a library, and takes a step in a new program. */
static void play_restrict(char **arguments)
{
	step(1);
	restrict_self(arguments[0]);
	step(2);
	call_library(arguments[1], 3);
	fflush(stdout);
	execl(arguments[-2], arguments[-2], "step", "4", NULL);
}

static void play_strict(char **arguments)
{
	(void)arguments;
	step(1);
	check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
	syscall(SYS_exit, mark(7, 0, 0));
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "step", play_step },	       { "family", play_family }, { "reload", play_reload },
		{ "restrict", play_restrict }, { "strict", play_strict }, { "remap", play_remap },
		{ "crowd", play_crowd },
	};
	return argc > 1 ? play_scene(scenes, argv) : 2;
}
