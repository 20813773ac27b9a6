#include "base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/stderr_queue.h"

void exit_out_of_memory(void)
{
	stderr_queue_settle();
	fputs("weft: out of memory\n", stderr);
	_exit(125);
}

static void *checked(void *memory)
{
	if (!memory)
		exit_out_of_memory();
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size));
}

void *xrealloc(void *old, size_t size)
{
	return checked(realloc(old, size ? size : 1));
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *text;
	int length = vasprintf(&text, format, args);
	va_end(args);
	return checked(length < 0 ? NULL : text);
}

void *array_grow(void *array, size_t count, size_t size)
{
	// The capacity is the next power of two, so it need not be stored.
	if ((count & (count - 1)) == 0)
		array = xrealloc(array, (count ? 2 * count : 1) * size);
	memset((char *)array + count * size, 0, size);
	return array;
}

void free_indirect(void *pointer)
{
	free(*(void **)pointer);
}

void close_indirect(const int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	errno = saved;
}
