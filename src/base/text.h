/* A growing run of bytes. All zeros is empty. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

struct text {
	char *data;
	size_t length;
	size_t capacity;
};

#define scoped_text scoped(text_destroy)

void text_destroy(struct text *text);
void text_grow(struct text *text, size_t room);

/* Where to write up to room bytes and a NUL. The caller then adds to length. */
static inline char *text_room(struct text *text, size_t room)
{
	if (!text->data || text->capacity - text->length <= room)
		text_grow(text, room);
	return text->data + text->length;
}

static inline void text_add(struct text *text, const void *bytes, size_t count)
{
	if (count)
		memcpy(text_room(text, count), bytes, count);
	text->length += count;
}

static inline void text_puts(struct text *text, const char *string)
{
	text_add(text, string, strlen(string));
}

static inline void text_putc(struct text *text, char c)
{
	*text_room(text, 1) = c;
	text->length++;
}

static inline bool text_has_prefix(const char *string, const char *prefix)
{
	return strncmp(string, prefix, strlen(prefix)) == 0;
}

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a, going on from an earlier hash. */
static inline uint64_t bytes_hash(uint64_t hash, const void *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static inline uint64_t text_hash(const char *string)
{
	return bytes_hash(HASH_START, string, strlen(string));
}

/* Numbers, without the cost of printf. Zeros pad to width digits, at most 16. */
void text_unsigned(struct text *text, uint64_t value, unsigned width);
void text_hex(struct text *text, uint64_t value, unsigned width);
/* The nine digits of a fraction of a second. */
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

/* The text as a C string: borrowed until the next change, or taken for the caller to free. */
const char *text_string(struct text *text);
char *text_take(struct text *text);
