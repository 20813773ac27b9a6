#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

void text_destroy(struct text *text)
{
	free(text->data);
	*text = (struct text){ 0 };
}

void text_grow(struct text *text, size_t room)
{
	text->capacity = 2 * text->length + room + 64;
	text->data = xrealloc(text->data, text->capacity);
}

/* Returns the eight decimal digits of `value`, below 10^8, as bytes from 0 to 9 in memory order. */
static inline uint64_t spread_digits(uint32_t value)
{
	uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
	uint64_t hundreds = fours * 10486 >> 20 & UINT64_C(0x7f0000007f);
	uint64_t twos = (fours - 100 * hundreds) << 16 | hundreds;
	uint64_t tens = twos * 103 >> 10 & UINT64_C(0x000f000f000f000f);
	return (twos - 10 * tens) << 8 | tens;
}

/*
 * Writes `value` with at least `width` digits, and returns the end of the digits. It always stores
 * eight bytes, however few of them are kept.
 */
static inline char *put_digits(char *at, uint32_t value, unsigned width)
{
	uint64_t digits = spread_digits(value);
	unsigned zeros = __builtin_ctzll(digits | UINT64_C(1) << (64 - 8 * width)) / 8;
	digits = (digits | UINT64_C(0x3030303030303030)) >> 8 * zeros;
	memcpy(at, &digits, sizeof(digits));
	return at + 8 - zeros;
}

static __attribute__((noinline)) void put_any_unsigned(struct text *text, uint64_t value,
						       unsigned width)
{
	const uint64_t group = 100000000;
	char *at = text_reserve(text, 32);
	if (value < group && width <= 8) {
		at = put_digits(at, value, MAX(width, 1));
	} else if (value < group * group) {
		at = put_digits(at, value / group, MAX(width, 9) - 8);
		at = put_digits(at, value % group, 8);
	} else {
		at = put_digits(at, value / (group * group), 1);
		at = put_digits(at, value / group % group, 8);
		at = put_digits(at, value % group, 8);
	}
	text->length = at - text->data;
}

/* The common case calls no function, so that the compiler need not save any registers. */
void text_unsigned(struct text *text, uint64_t value, unsigned width)
{
	if (value >= 100000000 || width > 1 || !text->data || text->capacity - text->length <= 8)
		put_any_unsigned(text, value, width);
	else
		text->length = put_digits(text->data + text->length, value, 1) - text->data;
}

void text_nanoseconds(struct text *text, uint32_t value)
{
	const uint32_t group = 100000000;
	char *at = text_reserve(text, 9);
	text->length += 9;
	*at = (char)('0' + value / group);
	put_digits(at + 1, value % group, 8);
}

void text_hex(struct text *text, uint64_t value, unsigned width)
{
	unsigned count = MAX(width, 16U - __builtin_clzll(value | 1) / 4);
	char *at = text_reserve(text, count);
	text->length += count;
	for (; count--; value >>= 4)
		at[count] = "0123456789abcdef"[value & 15];
}

void text_vprintf(struct text *text, const char *format, va_list args)
{
	va_list again;
	va_copy(again, args);
	enum { GUESS = 128 };
	int length = vsnprintf(text_reserve(text, GUESS), GUESS, format, args);
	if (length >= GUESS)
		vsnprintf(text_reserve(text, length), (size_t)length + 1, format, again);
	va_end(again);
	if (length > 0)
		text->length += length;
}

void text_printf(struct text *text, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	text_vprintf(text, format, args);
	va_end(args);
}

const char *text_string(struct text *text)
{
	*text_reserve(text, 0) = '\0';
	return text->data;
}

char *text_take(struct text *text)
{
	text_string(text);
	char *data = text->data;
	*text = (struct text){ 0 };
	return data;
}
