/* Allocation that cannot fail, growing arrays, and automatic clean-up at the end of a scope. */
#pragma once

#include <stddef.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define UNUSED __attribute__((unused))

/* Says that memory has run out, and ends the process. */
_Noreturn void exit_out_of_memory(void);

/* The allocators below end the process when memory runs out, so libweft must never call them. */
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t length);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);

/*
 * Appends a zeroed element to `array`, increments `count`, and returns a pointer to the element.
 * The array may move. Its capacity is implied by `count`, so only this macro may allocate it.
 */
#define array_push(array, count) \
	((array) = array_grow(array, count, sizeof(*(array))), &(array)[(count)++])

/* Makes room for one more zeroed element, and returns the array. Use array_push() instead. */
__attribute__((returns_nonnull)) void *array_grow(void *array, size_t count, size_t size);

/*
 * The macros below mark a variable to be cleaned up when it goes out of scope: by calling `destroy`
 * with its address, by free(), or by close().
 */
#define scoped(destroy) __attribute__((cleanup(destroy)))
#define scoped_free scoped(free_indirect)
#define scoped_fd scoped(close_indirect)

/* Frees the memory that the pointer variable at `pointer` points to. */
void free_indirect(void *pointer);

/* Closes `*fd` unless it is negative, and preserves errno. */
void close_indirect(const int *fd);

/* Returns `*pointer` and sets it to NULL, to move ownership out of a scoped variable. */
#define take_ptr(pointer)                                   \
	({                                                  \
		__typeof__(*(pointer)) taken_ = *(pointer); \
		*(pointer) = NULL;                          \
		taken_;                                     \
	})

/* Returns `*fd` and sets it to -1, to move ownership out of a scoped variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
