#include "runtime/agent/libc.h"

#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/libweft/thread.h"
#include "runtime/shm/agent_request.h"
#include "runtime/shm/bare_syscall.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

static uint64_t auxiliary_vector[AUXV_WORDS_MAX];
static const char *rundir_value, *token_value;
static _Atomic bool syscalls_are_forbidden;

void libc_init(const uint64_t *auxv, const char *rundir, const char *token)
{
	for (size_t i = 0; i + 2 < AUXV_WORDS_MAX && auxv[i]; i += 2) {
		auxiliary_vector[i] = auxv[i];
		auxiliary_vector[i + 1] = auxv[i + 1];
	}
	rundir_value = rundir;
	token_value = token;
}

void libc_forbid_syscalls(void)
{
	atomic_store(&syscalls_are_forbidden, true);
}

bool libc_may_make_syscalls(void)
{
	return !load_relaxed(&syscalls_are_forbidden);
}

size_t memory_read(void *into, uint64_t address, size_t size)
{
	return sys_read_own_memory(into, size, &(struct iovec){ (void *)address, size }, 1);
}

bool memory_write(uint64_t address, const void *from, size_t size)
{
	return syscall(SYS_process_vm_writev, syscall(SYS_gettid),
		       &(struct iovec){ (void *)from, size }, 1L,
		       &(struct iovec){ (void *)address, size }, 1L, 0L) == (long)size;
}

// These definitions have the C library's names, and its headers name their parameters otherwise.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)

int *__errno_location(void)
{
	return &this_thread_row()->error_number;
}

long syscall(long number, ...)
{
	va_list list;
	long words[6];
	va_start(list, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	long result = libc_may_make_syscalls() ? bare_syscall(number, words[0], words[1], words[2],
							      words[3], words[4], words[5]) :
						 -EPERM;
	if (result >= 0 || result < -4095)
		return result;
	errno = (int)-result;
	return -1;
}

unsigned long getauxval(unsigned long type)
{
	for (const uint64_t *entry = auxiliary_vector; *entry; entry += 2)
		if (*entry == type)
			return entry[1];
	return 0;
}

char *secure_getenv(const char *name)
{
	if (getauxval(AT_SECURE))
		return NULL;
	if (strcmp(name, RUNDIR_VARIABLE) == 0)
		return (char *)rundir_value;
	return strcmp(name, RECORDER_TOKEN_NAME) == 0 ? (char *)token_value : NULL;
}

int getpagesize(void)
{
	return 4096;
}

pthread_t pthread_self(void)
{
	return (pthread_t)thread_pointer();
}

int sched_getcpu(void)
{
	unsigned cpu = 0;
	return syscall(SYS_getcpu, &cpu, NULL, NULL) < 0 ? -1 : (int)cpu;
}

void *memcpy(void *into, const void *from, size_t size)
{
	char *at = into;
	const char *source = from;
	for (; size >= 16; size -= 16, at += 16, source += 16)
		__builtin_memcpy(at, source, 16);
	while (size--)
		*at++ = *source++;
	return into;
}

void *memset(void *into, int byte, size_t size)
{
	char *at = into;
	__asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(byte) : "memory");
	return into;
}

size_t strnlen(const char *text, size_t limit)
{
	size_t length = 0;
	while (length < limit && text[length])
		length++;
	return length;
}

size_t strlen(const char *text)
{
	return strnlen(text, SIZE_MAX);
}

int strncmp(const char *a, const char *b, size_t limit)
{
	for (; limit; limit--, a++, b++)
		if (*a != *b || !*a)
			return (unsigned char)*a - (unsigned char)*b;
	return 0;
}

int strcmp(const char *a, const char *b)
{
	return strncmp(a, b, SIZE_MAX);
}

char *strchr(const char *text, int byte)
{
	while (*text && *text != (char)byte)
		text++;
	return *text == (char)byte ? (char *)text : NULL;
}

char *strrchr(const char *text, int byte)
{
	const char *last = NULL;
	do
		last = *text == (char)byte ? text : last;
	while (*text++);
	return (char *)last;
}

char *strstr(const char *text, const char *part)
{
	for (size_t length = strlen(part); strncmp(text, part, length) != 0;)
		if (!*text++)
			return NULL;
	return (char *)text;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
