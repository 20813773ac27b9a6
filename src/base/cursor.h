/*
 * Reads binary input with bounds checks. A read past the end returns zeros or NULL and marks the
 * cursor as failed, so a parser can make several reads and then check for failure once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const char *at; /* the next byte to read */
	const char *end;
	bool failed; /* set by any read past the end, and never cleared */
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ data, (const char *)data + size, false };
}

/* Returns the number of bytes that have not been read yet. */
static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

/*
 * Returns a pointer to the next `size` bytes and advances past them. If fewer are left, it returns
 * NULL, marks the cursor as failed and moves it to the end.
 */
static inline const char *cursor_take(struct cursor *cursor, size_t size)
{
	if (size > cursor_left(cursor)) {
		cursor->failed = true;
		cursor->at = cursor->end;
		return NULL;
	}
	cursor->at += size;
	return cursor->at - size;
}

/* Copies the next `size` bytes and advances past them. If fewer are left, it zeroes `into`. */
static inline void cursor_copy(struct cursor *cursor, void *into, size_t size)
{
	const char *from = cursor_take(cursor, size);
	if (from)
		memcpy(into, from, size);
	else
		memset(into, 0, size);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	uint32_t value;
	cursor_copy(cursor, &value, sizeof(value));
	return value;
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	uint64_t value;
	cursor_copy(cursor, &value, sizeof(value));
	return value;
}

/*
 * Returns the next NUL-terminated string and advances past it, or returns NULL if the input ends
 * before the NUL.
 */
static inline const char *cursor_string(struct cursor *cursor)
{
	return cursor_take(cursor, strnlen(cursor->at, cursor_left(cursor)) + 1);
}
