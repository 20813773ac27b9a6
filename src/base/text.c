#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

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

static inline void add_digits(struct text *text, uint64_t value, unsigned base, unsigned width)
{
	char digits[20];
	size_t first = sizeof(digits);
	do {
		digits[--first] = "0123456789abcdef"[value % base];
		value /= base;
	} while (first > 0 && (value || sizeof(digits) - first < width));
	text_add(text, digits + first, sizeof(digits) - first);
}

void text_unsigned(struct text *text, uint64_t value, unsigned width)
{
	add_digits(text, value, 10, width);
}

void text_signed(struct text *text, int64_t value)
{
	if (value < 0)
		text_putc(text, '-');
	text_unsigned(text, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

void text_hex(struct text *text, uint64_t value, unsigned width)
{
	add_digits(text, value, 16, width);
}

void text_vprintf(struct text *text, const char *format, va_list args)
{
	va_list again;
	va_copy(again, args);
	enum { GUESS = 128 };
	int length = vsnprintf(text_room(text, GUESS), GUESS, format, args);
	if (length >= GUESS)
		vsnprintf(text_room(text, length), (size_t)length + 1, format, again);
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
	*text_room(text, 0) = '\0';
	return text->data;
}

char *text_take(struct text *text)
{
	text_string(text);
	char *data = text->data;
	*text = (struct text){ 0 };
	return data;
}
