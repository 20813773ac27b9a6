#include "event/quoting.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

size_t quoted_length(const char *text)
{
	for (size_t at = 1; *text == '"' && text[at];
	     at += text[at] == '\\' && text[at + 1] ? 2 : 1)
		if (text[at] == '"')
			return at + 1;
	return 0;
}

/* Returns the value of exactly `digits` hexadecimal digits, or 0 if there are fewer. */
static unsigned read_hex(const char *at, const char *end, int digits)
{
	char copy[5] = "";
	for (int i = 0; i < digits; i++) {
		if (at + i >= end || !isxdigit((unsigned char)at[i]))
			return 0;
		copy[i] = at[i];
	}
	return strtoul(copy, NULL, 16);
}

static void put_utf8(struct text *out, unsigned code_point)
{
	if (code_point >= 0x800)
		text_putc(out, (char)(0xe0 | code_point >> 12));
	if (code_point >= 0x80)
		text_putc(out, (char)(code_point >= 0x800 ? 0x80 | (code_point >> 6 & 0x3f) :
							    0xc0 | code_point >> 6));
	text_putc(out, (char)(code_point >= 0x80 ? 0x80 | (code_point & 0x3f) : code_point));
}

char *quoted_decode(const char *text, size_t length)
{
	static const char letters[] = "nrt\"\\", meanings[] = "\n\r\t\"\\";
	scoped_text struct text out = { 0 };
	for (const char *at = text, *end = text + length; at < end;) {
		int letter = *at == '\\' && at + 1 < end ? at[1] : 0;
		int digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 0;
		unsigned number = digits ? read_hex(at + 2, end, digits) : 0;
		const char *known = letter ? strchr(letters, letter) : NULL;
		if (number && letter == 'u')
			put_utf8(&out, number);
		else
			text_putc(&out, (char)(number ? (int)number :
					       known  ? meanings[known - letters] :
							*at));
		at += number ? 2 + digits : known ? 2 : 1;
	}
	return xstrdup(text_string(&out));
}

size_t quoted_item_length(const char *list)
{
	const char *at = list;
	for (int depth = 0; *at && (*at != ',' || depth); at++) {
		if (*at == '"' && !quoted_length(at))
			return strlen(list);
		if (*at == '"')
			at += quoted_length(at) - 1;
		else if (strchr("(<", *at))
			depth++;
		else if (strchr(")>", *at) && depth)
			depth--;
	}
	return at - list;
}
