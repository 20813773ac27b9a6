/* Checks that tracing leaves a process as it found it. Its system calls lie between two getppid().
 */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <sys/single_threaded.h>

#include "common.h"

WEFT_EVENT(test, tick, WEFT_U64(n), WEFT_STRING(text));
WEFT_SPAN(test, work);

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static int allocations;

void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	allocations++;
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	allocations++;
	return __libc_realloc(ptr, size);
}

static int entries(const char *path)
{
	DIR *folder = opendir(path);
	check(folder);
	int count = 0;
	for (struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

int main(int argc, char **argv)
{
	check(argc == 2 && errno == 0);
	sigset_t mask_before = { 0 }, mask_after = { 0 };
	sigprocmask(SIG_BLOCK, NULL, &mask_before);

	errno = EDOM;
	getppid();
	weft_trace(test, tick, 0, "first");
	getppid();
	for (long n = 1; n < number(argv[1]); n++) {
		weft_scope(test, work);
		weft_trace(test, tick, n, "later");
	}
	getppid();
	check(errno == EDOM);
	check(allocations == 0);

	check(__libc_single_threaded && entries("/proc/self/task") == 1);
	check(entries("/proc/self/fd") == 4);
	sigprocmask(SIG_BLOCK, NULL, &mask_after);
	check(memcmp(&mask_before, &mask_after, sizeof(uint64_t)) == 0);
	for (int signal_number = 1; signal_number < 32; signal_number++) {
		struct sigaction action;
		sigaction(signal_number, NULL, &action);
		check(action.sa_handler == SIG_DFL && !sigismember(&mask_after, signal_number));
	}
	return 0;
}
