/* Makes system calls with known arguments. The first argument says which. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "common.h"

WEFT_EVENT(test, tick, WEFT_U64(n));

/* A call that does nothing, and carries a number. */
static void mark(long n)
{
	syscall(SYS_lseek, -1, n, 0);
}

static void *bracket(void *count)
{
	for (long n = 0; n < (long)count; n++) {
		weft_trace(test, tick, n);
		mark(n);
	}
	return NULL;
}

static void bracket_in_threads(long count)
{
	pthread_t threads[6];
	for (int i = 0; i < 6; i++)
		check(pthread_create(&threads[i], NULL, bracket, (void *)count) == 0);
	for (int i = 0; i < 6; i++)
		pthread_join(threads[i], NULL);
}

static char *repeated(char c, size_t count)
{
	return memset(calloc(count + 1, 1), c, count);
}

/* A copy in a page that this process has not touched. */
static const char *untouched(const void *bytes, size_t size)
{
	int fd = memfd_create("untouched", 0);
	check(write(fd, bytes, size) == (ssize_t)size);
	const char *copy = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	return copy;
}

#define UNTOUCHED(literal) untouched(literal, sizeof(literal))

static void strings(void)
{
	const char *const paths[] = {
		"",	   repeated('a', 4096), repeated('b', 4097),	NULL,
		(char *)8, "\xff\033[31m\"",	UNTOUCHED("/late/one"), UNTOUCHED("/late/two"),
		"/early"
	};
	for (size_t i = 0; i < sizeof(paths) / sizeof(*paths); i++)
		syscall(SYS_faccessat, -1, paths[i], 0);
	syscall(SYS_renameat, -1, UNTOUCHED("/no/old"), -2, UNTOUCHED("/no/new"));
}

static void cold(void)
{
	const char *path = untouched(repeated('c', 200), 201);
	for (int i = 0; i < 20000; i++) {
		syscall(SYS_faccessat, -1, path, 0);
		madvise((void *)path, 201, MADV_DONTNEED);
	}
}

/* Each call begins on one CPU and ends on the other. */
static void migrates(void)
{
	for (long cpu = 0; cpu < 3; cpu++) {
		syscall(SYS_sched_setaffinity, 0, 8 * (cpu + 1), (long[3]){ 1 << cpu % 2 });
		usleep(150000);
	}
}

/* The call blocks until well after the recorder has met its entry. */
static void blocked(void)
{
	// The working folder may be one that cannot hold a FIFO.
	const char *folder = getenv("WEFT_RUNDIR");
	check(folder && chdir(folder) == 0 && mkfifo("fifo", 0600) == 0);
	if (fork() == 0) {
		usleep(1200000);
		_exit(syscall(SYS_openat, AT_FDCWD, "./fifo", O_WRONLY) < 0);
	}
	check(syscall(SYS_openat, AT_FDCWD, UNTOUCHED("fifo"), O_RDONLY, 0) >= 0);
	wait(NULL);
}

static void run_child(const char *path, const char *const *argv, int with_execveat)
{
	if (fork() == 0) {
		if (with_execveat)
			syscall(SYS_execveat, AT_FDCWD, path, argv, NULL, 0);
		else
			syscall(SYS_execve, path, argv, NULL);
		_exit(0);
	}
	wait(NULL);
}

static void execs(void)
{
	run_child(UNTOUCHED("/bin/true"), (const char *[]){ UNTOUCHED("late"), "a b", "", NULL },
		  0);
	run_child("/no/such", (const char *[]){ "failed", NULL }, 0);
	run_child("/bin/true", (const char *[]){ "at", NULL }, 1);
	const char *many[40] = { repeated('x', 5000) };
	for (int i = 1; i < 39; i++)
		many[i] = repeated('y', 1000);
	run_child("/bin/true", many, 0);
}

/* Run in a folder with a script. The second time, its arguments are not in memory at the entry. */
static void scripts(void)
{
	run_child(strdup("./script"), (const char *[]){ strdup("early"), strdup("1"), NULL }, 0);
	run_child(UNTOUCHED("./script"), (const char *[]){ UNTOUCHED("late"), "2", NULL }, 0);
}

/* Each call writes its result over its path. The long paths outnumber the rows that keep them. */
static void overwrites(void)
{
	static char path[4096];
	for (int i = 0; i < 2500; i++) {
		memset(path, '/', 3000);
		memcpy(path + (i ? 3000 : 0), "/proc/self/exe", sizeof("/proc/self/exe"));
		check(syscall(SYS_readlinkat, i, path, path, sizeof(path)) > 0);
	}
}

static void sockets(void)
{
	struct sockaddr_in v4 = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } }, peer;
	int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(v4);
	check(bind(server, (void *)&v4, size) == 0 && listen(server, 1) == 0);
	check(getsockname(server, (void *)&v4, &size) == 0);
	check(connect(client, (void *)&v4, size) == 0);
	check(accept(server, (void *)&peer, &size) >= 0);
	check(send(client, "", 1, 0) == 1);

	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6,
				   .sin6_port = htons(443),
				   .sin6_addr = in6addr_loopback };
	struct sockaddr_un local = { AF_UNIX, "\0name" };
	syscall(SYS_connect, -1, &v6, sizeof(v6));
	syscall(SYS_connect, -1, &local, sizeof(sa_family_t) + 5);
	syscall(SYS_sendmsg, -1,
		&(struct msghdr){ .msg_name = &(struct sockaddr_un){ AF_UNIX, "/run/x" },
				  .msg_namelen = sizeof(local) },
		0);
	syscall(SYS_accept, -1, &peer, &size);
	// The buffer ends before the address does.
	check(syscall(SYS_getsockname, server, &(struct sockaddr_in){ 0 }, &(socklen_t){ 4 }) == 0);
	int ends[2];
	check(pipe2(ends, 0) == 0);
	printf("%d %d %d %d\n", ntohs(v4.sin_port), ntohs(peer.sin_port), ends[0], ends[1]);
}

static void ignore(int signal)
{
	(void)signal;
}

static void odd_numbers(void)
{
	syscall(999, 1L, 2L, 3L, 4L, 5L, 6L);
	syscall(100000, 0L, 0L, 0L, 0L, 0L, 0L);
	signal(SIGUSR1, ignore);
	syscall(SYS_tkill, syscall(SYS_gettid), SIGUSR1);
#ifdef __x86_64__
	// As a 32-bit task would. 33 is access for it, and dup2 for us; 39 is mkdir, and getpid.
	char *path = mmap(NULL, 4096, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	memcpy(path, "/no/where", sizeof("/no/where"));
	const long numbers[] = { 33, 39, 998 };
	for (int i = 0; i < 3; i++) {
		long number = numbers[i];
		__asm__ volatile("int $0x80"
				 : "+a"(number)
				 : "b"(path), "c"(4)
				 : "memory", "r8", "r9", "r10", "r11");
	}
#endif
}

static int returns_at_once(int n)
{
	return n;
}

static void returns(void)
{
	int (*volatile not_inlined)(int) = returns_at_once;
	for (int n = 0; n < 3; n++)
		check(not_inlined(n) == n);
}

static void ids(void)
{
	check(setresgid(9, 10, 11) == 0 && setresuid(7, 0, 8) == 0);
}

static void sleeps(void)
{
	for (long ms = 0; ms <= 300; ms += 300)
		syscall(SYS_nanosleep, &(struct timespec){ 0, ms * 1000000 }, NULL);
}

/* The same rows to several calls, so that one run can try several filters. All of them fail. */
static void rows(void)
{
	static const int64_t values[] = {
		0, 1, -1, 2, 63, 64, -128, INT64_MAX, INT64_MIN, 1000, 7
	};
	static const char *const words[] = { "tea", "teapot", "t*a", "steam", "a\\b", "" };
	static const sa_family_t families[] = { AF_UNIX, AF_INET, AF_INET6, 1000 };
	for (long n = 0; n < 30; n++) {
		int64_t a = values[n % 11], b = values[n * 3 % 11], c = values[n * 7 % 10];
		struct sockaddr_in address = { .sin_family = families[n % 4],
					       .sin_port = htons(c) };
		mark(n);
		syscall(SYS_sync_file_range, -1 - n, a, b, c);
		syscall(SYS_fadvise64, -1 - n, a, b, c);
		syscall(SYS_setxattr, words[n % 6], words[n * 2 % 5], NULL, a, c);
		syscall(SYS_lsetxattr, words[n % 6], words[n * 2 % 5], NULL, b, a);
		syscall(SYS_sendto, -1 - n, NULL, a, b, &address, sizeof(address));
		syscall(900 + n, a, b, c, n, -n, 0L);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		{ "strings", strings },
		{ "blocked", blocked },
		{ "execs", execs },
		{ "sockets", sockets },
		{ "odd", odd_numbers },
		{ "sleeps", sleeps },
		{ "rows", rows },
		{ "ids", ids },
		{ "cold", cold },
		{ "migrates", migrates },
		{ "scripts", scripts },
		{ "returns", returns },
		{ "overwrites", overwrites },
	};
	for (int i = 1; i < argc; i++) {
		for (size_t scene = 0; scene < sizeof(scenes) / sizeof(*scenes); scene++)
			if (is(argv[i], scenes[scene].name))
				scenes[scene].run();
		if (is(argv[i], "bracket"))
			bracket((void *)number(argv[++i]));
		else if (is(argv[i], "threads"))
			bracket_in_threads(number(argv[++i]));
		else if (is(argv[i], "mark"))
			mark(number(argv[++i]));
		else if (is(argv[i], "await"))
			for (i++; access(argv[i], F_OK) < 0;)
				usleep(10000);
	}
	return 0;
}
