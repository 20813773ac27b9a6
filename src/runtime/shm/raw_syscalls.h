/*
 * System calls, and two string helpers, for code that runs inside applications. libc's wrappers
 * will not do: they are cancellation points, and programs interpose them with code that may
 * allocate or emit events. Unless its comment says otherwise, a function that returns an int
 * returns the system call's result, or a negative errno.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static inline int sys_result(long result)
{
	return result < 0 ? -errno : (int)result;
}

static inline int sys_open(int dir_fd, const char *path, int flags, mode_t mode)
{
	return sys_result(syscall(SYS_openat, dir_fd, path, flags | O_CLOEXEC, mode));
}

/* Closes `*fd` unless it is negative. It preserves errno. */
static inline void sys_close(const int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		syscall(SYS_close, *fd);
	errno = saved;
}

#define scoped_sys_fd __attribute__((cleanup(sys_close)))

static inline int sys_read(int fd, void *into, size_t size)
{
	return sys_result(syscall(SYS_read, fd, into, size));
}

/* Gets the status of `path` relative to `fd` or, if `path` is empty, of `fd` itself. */
static inline int sys_stat(int fd, const char *path, struct stat *info)
{
	return sys_result(syscall(SYS_newfstatat, fd, path, info, AT_EMPTY_PATH));
}

/*
 * Maps the file `fd` as shared memory or, if `fd` is -1, maps private zeroed memory. Returns NULL
 * with errno set on failure.
 */
static inline void *sys_map(int fd, size_t size, int protection)
{
	int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
	long address = syscall(SYS_mmap, NULL, size, protection, flags, fd, 0L);
	return address == -1 ? NULL : (void *)address;
}

static inline void sys_unmap(const void *memory, size_t size)
{
	syscall(SYS_munmap, memory, size);
}

static inline int sys_advise(void *memory, size_t size, int advice)
{
	return sys_result(syscall(SYS_madvise, memory, size, advice));
}

/*
 * Copies `parts` of this process's memory through the kernel, so that a bad address cannot fault.
 * Stops at the first part that cannot be read, and returns the number of bytes copied.
 */
static inline size_t sys_read_own_memory(void *into, size_t size, const struct iovec *parts,
					 size_t count)
{
	long result = syscall(SYS_process_vm_readv, syscall(SYS_gettid),
			      &(struct iovec){ into, size }, 1L, parts, count, 0L);
	return result < 0 ? 0 : result;
}

/* Wakes all threads that wait on the futex `word`. Returns how many it woke, or -1. */
static inline int sys_futex_wake(const void *word)
{
	return (int)syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

/* Sleeps until `word` is woken, for at most `ns`, unless it already differs from `expected`. */
static inline int sys_futex_wait(const void *word, uint32_t expected, uint64_t ns)
{
	struct timespec timeout = { (time_t)(ns / 1000000000), (long)(ns % 1000000000) };
	return sys_result(syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout, NULL, 0));
}

/* Writes `number` and a NUL at `at`, which needs room for 21 bytes. Returns the NUL's address. */
static inline char *str_append_number(char *at, uint64_t number, unsigned base)
{
	char *end = at + 1;
	for (uint64_t rest = number / base; rest; rest /= base)
		end++;
	*end = '\0';
	for (char *digit = end; digit > at; number /= base)
		*--digit = "0123456789abcdef"[number % base];
	return end;
}

/* Copies `text` and its NUL to `at`. Returns the NUL's address. */
static inline char *str_append(char *at, const char *text)
{
	while ((*at = *text++))
		at++;
	return at;
}
