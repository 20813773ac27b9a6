/*
 * Checked reading of binary input. A read past the end gives zeros or NULL and marks the cursor as
 * failed, so a parser can test once, after several reads.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const char *at;
	const char *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ data, (const char *)data + size, false };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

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

/* A string that ends with a NUL inside the input. */
static inline const char *cursor_string(struct cursor *cursor)
{
	return cursor_take(cursor, strnlen(cursor->at, cursor_left(cursor)) + 1);
}
