/* A growing byte buffer, for building text or binary output, and helpers for C strings. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* A zeroed buffer is empty. `data` is NUL-terminated only after text_string(). */
struct text {
	char *data;
	size_t length;
	size_t capacity;
};

#define scoped_text scoped(text_destroy)

/* Frees the buffer's memory, and leaves it empty and ready to be used again. */
void text_destroy(struct text *text);

/* Reallocates the buffer to hold `room` more bytes. It is the slow path of text_reserve(). */
void text_grow(struct text *text, size_t room);

/*
 * Makes room for `room` more bytes and a NUL, and returns where to write them. The caller then adds
 * the number of bytes that it wrote to `length`.
 */
static inline char *text_reserve(struct text *text, size_t room)
{
	if (!text->data || text->capacity - text->length <= room)
		text_grow(text, room);
	return text->data + text->length;
}

/* The next three functions append bytes, a C string or one character. */
static inline void text_add(struct text *text, const void *bytes, size_t count)
{
	if (count)
		memcpy(text_reserve(text, count), bytes, count);
	text->length += count;
}

static inline void text_puts(struct text *text, const char *string)
{
	text_add(text, string, strlen(string));
}

static inline void text_putc(struct text *text, char c)
{
	*text_reserve(text, 1) = c;
	text->length++;
}

static inline bool text_has_prefix(const char *string, const char *prefix)
{
	return strncmp(string, prefix, strlen(prefix)) == 0;
}

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* Continues the FNV-1a `hash` over more bytes. Begin a new hash with HASH_START. */
static inline uint64_t bytes_hash(uint64_t hash, const void *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

/*
 * Returns a hash of `string`. Different strings can share a hash; to key by them, use string_map.h.
 */
static inline uint64_t text_hash(const char *string)
{
	return bytes_hash(HASH_START, string, strlen(string));
}

/*
 * Appends `value` in decimal or in hexadecimal, faster than printf() would. Leading zeros pad it to
 * `width` digits, and `width` must be at most 16.
 */
void text_unsigned(struct text *text, uint64_t value, unsigned width);
void text_hex(struct text *text, uint64_t value, unsigned width);

/* Appends `value`, which must be below 10^9, as the nine decimals of a second. */
void text_nanoseconds(struct text *text, uint32_t value);

static inline void text_signed(struct text *text, int64_t value)
{
	if (value < 0)
		text_putc(text, '-');
	text_unsigned(text, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

__attribute__((format(printf, 2, 3))) void text_printf(struct text *text, const char *format, ...);
__attribute__((format(printf, 2, 0))) void text_vprintf(struct text *text, const char *format,
							va_list args);

/* Returns the contents as a C string, which is valid until the buffer next changes. */
const char *text_string(struct text *text);

/* Returns the contents as a C string that the caller frees, and leaves the buffer empty. */
char *text_take(struct text *text);
