#include "base/escape.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>

enum style { BARE, QUOTED, JSON };

/* Decodes the UTF-8 character at `text`. Returns its length, or 0 if it is invalid. */
static size_t decode_utf8(const unsigned char *text, size_t left, uint32_t *ret)
{
	static const uint32_t shortest_form_min[] = { 0, 0, 0x80, 0x800, 0x10000 };
	*ret = text[0];
	if (text[0] < 0x80)
		return 1;
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	if (text[0] < 0xc0 || text[0] > 0xf4 || length > left)
		return 0;
	uint32_t code_point = text[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code_point = code_point << 6 | (text[i] & 0x3f);
	}
	if (code_point < shortest_form_min[length] || code_point > 0x10ffff ||
	    (code_point >= 0xd800 && code_point <= 0xdfff))
		return 0;
	*ret = code_point;
	return length;
}

static bool is_control(uint32_t code_point)
{
	return code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f) ||
	       (code_point >= 0x2028 && code_point <= 0x202e) ||
	       (code_point >= 0x2066 && code_point <= 0x2069) || code_point == 0xfffe ||
	       code_point == 0xffff;
}

static char short_escape(uint32_t code_point, enum style style)
{
	switch (code_point) {
	case '\n':
		return 'n';
	case '\r':
		return 'r';
	case '\t':
		return 't';
	case '"':
	case '\\':
		return (char)(style == BARE ? 0 : code_point);
	default:
		return 0;
	}
}

/* Returns nonzero if any of the eight bytes of `word` is less than `limit`. */
static inline uint64_t bytes_below(uint64_t word, uint8_t limit)
{
	const uint64_t ones = UINT64_MAX / 255;
	return (word - ones * limit) & ~word & ones << 7;
}

/* Returns whether eight bytes are all printable ASCII, with no quote or backslash among them. */
static inline bool are_plain(const unsigned char *bytes)
{
	const uint64_t ones = UINT64_MAX / 255;
	uint64_t word;
	memcpy(&word, bytes, sizeof(word));
	return !((word & ones << 7) | bytes_below(word, ' ') | bytes_below(word ^ ones * 0x7f, 1) |
		 bytes_below(word ^ ones * '"', 1) | bytes_below(word ^ ones * '\\', 1));
}

static void escape(struct text *out, const char *text, size_t length, enum style style)
{
	const unsigned char *at = (const unsigned char *)text;
	const unsigned char *end = at + length;
	while (at < end) {
		const unsigned char *plain = at;
		while (end - at >= 8 && are_plain(at))
			at += 8;
		while (at < end && *at >= 0x20 && *at < 0x7f && *at != '"' && *at != '\\')
			at++;
		text_add(out, plain, at - plain);
		if (at == end)
			break;

		uint32_t code_point;
		size_t size = decode_utf8(at, end - at, &code_point);
		char letter = short_escape(code_point, style);
		if (letter) {
			text_putc(out, '\\');
			text_putc(out, letter);
		} else if (size && !is_control(code_point)) {
			text_add(out, at, size);
		} else if (size > 1 || (size && style == JSON)) {
			text_puts(out, "\\u");
			text_hex(out, code_point, 4);
		} else {
			text_puts(out, style == JSON ? "\\\\x" : "\\x");
			text_hex(out, *at, 2);
		}
		at += size ? size : 1;
	}
}

static void escape_in_quotes(struct text *out, const char *text, size_t length, enum style style)
{
	text_putc(out, '"');
	escape(out, text, length, style);
	text_putc(out, '"');
}

void escape_terminal(struct text *out, const char *text, size_t length)
{
	escape(out, text, length, BARE);
}

void escape_quoted(struct text *out, const char *text, size_t length)
{
	escape_in_quotes(out, text, length, QUOTED);
}

void escape_json(struct text *out, const char *text, size_t length)
{
	escape_in_quotes(out, text, length, JSON);
}

void escape_word(struct text *out, const char *text, size_t length)
{
	text_puts(out, length ? "" : "%00");
	for (size_t i = 0; i < length; i++) {
		unsigned char c = text[i];
		if (c > ' ' && c < 0x7f && c != '%')
			text_putc(out, (char)c);
		else
			text_printf(out, "%%%02X", c);
	}
}

char *unescape_word(char *word)
{
	char *into = word;
	for (const char *at = word; *at; into++) {
		bool is_escape = *at == '%' && isxdigit((unsigned char)at[1]) &&
				 isxdigit((unsigned char)at[2]);
		*into = (char)(is_escape ? strtol((char[]){ at[1], at[2], 0 }, NULL, 16) : *at);
		at += is_escape ? 3 : 1;
	}
	*into = '\0';
	return word;
}

void escape_xml(struct text *out, const char *text, size_t length)
{
	scoped_text struct text safe = { 0 };
	escape_terminal(&safe, text, length);
	for (size_t i = 0; i < safe.length; i++) {
		if (strchr("<>&\"'", safe.data[i]))
			text_printf(out, "&#%d;", safe.data[i]);
		else
			text_putc(out, safe.data[i]);
	}
}

void escape_csv(struct text *out, const char *text, size_t length)
{
	size_t first = 0;
	while (first < length && text[first] == ' ')
		first++;
	text_puts(out, first < length && strchr("=+-@'\t\r\n", text[first]) ? "\"'" : "\"");
	for (size_t start = 0, end = 0; start < length; start = ++end) {
		while (end < length && text[end] != '"' && text[end] != '\n' && text[end] != '\r' &&
		       text[end] != '\t')
			end++;
		escape_terminal(out, text + start, end - start);
		if (end < length)
			text_add(out, text[end] == '"' ? "\"\"" : text + end,
				 text[end] == '"' ? 2 : 1);
	}
	text_putc(out, '"');
}

char *escape_terminal_copy(const char *text)
{
	struct text safe = { 0 };
	escape_terminal(&safe, text, strlen(text));
	return text_take(&safe);
}
