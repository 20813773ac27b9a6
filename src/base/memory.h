/* Allocation that cannot fail, growing arrays, and clean-up at the end of a scope. */
#pragma once

#include <stddef.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define UNUSED __attribute__((unused))

/* These end the process when memory runs out, so libweft must never call them. */
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t length);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);

/* Adds a zeroed element to an array that only this macro has grown, and points at it. */
#define array_push(array, count) \
	((array) = array_grow(array, count, sizeof(*(array))), &(array)[(count)++])
__attribute__((returns_nonnull)) void *array_grow(void *array, size_t count, size_t size);

#define scoped(destroy) __attribute__((cleanup(destroy)))
#define scoped_free scoped(free_indirect)
#define scoped_fd scoped(close_indirect)
void free_indirect(void *pointer);
/* Closes a descriptor unless it is negative, and keeps errno. */
void close_indirect(const int *fd);

/* These move a value out of a scoped variable. */
#define take_ptr(pointer)                                   \
	({                                                  \
		__typeof__(*(pointer)) taken_ = *(pointer); \
		*(pointer) = NULL;                          \
		taken_;                                     \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
