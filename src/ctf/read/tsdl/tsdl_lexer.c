#include "ctf/read/tsdl/tsdl_lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "ctf/common/format.h"

void lexer_fail(struct lexer *lexer, const char *format, ...)
{
	scoped_text struct text message = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&message, format, args);
	va_end(args);
	error_keep_first(&lexer->err, error_new("line %u: %s", lexer->line, text_string(&message)));
	lexer->kind = TOKEN_END;
}

static void skip_blanks(struct lexer *lexer)
{
	for (;;) {
		const char *end = lexer->at + 1;
		if (strncmp(lexer->at, "//", 2) == 0) {
			end = strchrnul(lexer->at, '\n');
		} else if (text_has_prefix(lexer->at, WEFT_ONLY_COMMENT)) {
			end = lexer->at + strlen(WEFT_ONLY_COMMENT);
			lexer->is_in_weft_comment = true;
		} else if (lexer->is_in_weft_comment && strncmp(lexer->at, "*/", 2) == 0) {
			end = lexer->at + 2;
			lexer->is_in_weft_comment = false;
		} else if (strncmp(lexer->at, "/*", 2) == 0) {
			end = strstr(lexer->at + 2, "*/");
			if (!end) {
				lexer_fail(lexer, "a comment does not end");
				return;
			}
			end += 2;
		} else if (!isspace((unsigned char)*lexer->at)) {
			return;
		}
		for (; lexer->at < end; lexer->at++)
			lexer->line += *lexer->at == '\n';
	}
}

/* Reads up to `most` digits in base 8 or 16. It stops before the value would exceed `limit`. */
static uint32_t take_digits(struct lexer *lexer, unsigned base, size_t most, uint32_t limit)
{
	static const char digits[] = "0123456789abcdef";
	uint64_t value = 0;
	for (; most; most--, lexer->at++) {
		const char *digit = memchr(digits, tolower((unsigned char)*lexer->at), base);
		if (!digit || value * base + (digit - digits) > limit)
			break;
		value = value * base + (digit - digits);
	}
	return value;
}

static void put_utf8(struct text *out, uint32_t code)
{
	static const uint8_t first_bytes[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	text_putc(out, (char)(first_bytes[more] | code >> 6 * more));
	while (more--)
		text_putc(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

/* Reads what follows a backslash. TSDL has the escape sequences of C. */
static void take_escape(struct lexer *lexer)
{
	static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
	char c = *lexer->at;
	if (c >= '0' && c <= '7') {
		text_putc(&lexer->text, (char)take_digits(lexer, 8, 3, UINT8_MAX));
		return;
	}
	lexer->at++;
	const char *letter = strchr(letters, c);
	if (c == 'x' || c == 'X')
		text_putc(&lexer->text, (char)take_digits(lexer, 16, SIZE_MAX, UINT8_MAX));
	else if (c == 'u' || c == 'U')
		put_utf8(&lexer->text, take_digits(lexer, 16, c == 'u' ? 4 : 8, 0x10ffff));
	else
		text_putc(&lexer->text, (char)(letter ? meanings[letter - letters] : c));
}

/* Reads a string or a character constant. */
static void take_quoted(struct lexer *lexer)
{
	char quote = *lexer->at++;
	while (*lexer->at != quote) {
		char c = *lexer->at;
		if (!c) {
			lexer_fail(lexer, "a string does not end");
			return;
		}
		lexer->at++;
		if (c == '\\' && *lexer->at)
			take_escape(lexer);
		else
			text_putc(&lexer->text, c);
	}
	lexer->at++;
	lexer->kind = quote == '"' ? TOKEN_STRING : TOKEN_NUMBER;
	lexer->number = (unsigned char)*text_string(&lexer->text);
}

static void take_number(struct lexer *lexer)
{
	char *end;
	errno = 0;
	lexer->kind = TOKEN_NUMBER;
	lexer->number = strtoull(lexer->at, &end, 0);
	if (errno)
		lexer_fail(lexer, "a number is too large");
	lexer->at = end + strspn(end, "uUlL");
}

static bool starts_word(char c)
{
	return isalpha((unsigned char)c) || c == '_';
}

void lexer_next(struct lexer *lexer)
{
	lexer->kind = TOKEN_END;
	lexer->text.length = 0;
	skip_blanks(lexer);
	const char *at = lexer->at;
	if (lexer->err || !*at)
		return;

	bool is_wide = *at == 'L';
	if (at[is_wide] == '"' || at[is_wide] == '\'') {
		lexer->at += is_wide;
		take_quoted(lexer);
	} else if (isdigit((unsigned char)*at)) {
		take_number(lexer);
	} else if (starts_word(*at)) {
		lexer->kind = TOKEN_WORD;
		while (starts_word(*lexer->at) || isdigit((unsigned char)*lexer->at) ||
		       (*lexer->at == '.' && starts_word(lexer->at[1])))
			text_putc(&lexer->text, *lexer->at++);
	} else {
		bool is_pair = text_has_prefix(at, ":=") || text_has_prefix(at, "->");
		size_t length = text_has_prefix(at, "...") ? 3 : is_pair ? 2 : 1;
		lexer->kind = TOKEN_SYMBOL;
		text_add(&lexer->text, at, length);
		lexer->at += length;
	}
}

void lexer_start(struct lexer *lexer, const char *source)
{
	*lexer = (struct lexer){ .at = source, .line = 1 };
	lexer_next(lexer);
}

bool lexer_at(struct lexer *lexer, const char *text)
{
	return (lexer->kind == TOKEN_WORD || lexer->kind == TOKEN_SYMBOL) &&
	       strcmp(text_string(&lexer->text), text) == 0;
}

bool lexer_accept(struct lexer *lexer, const char *text)
{
	bool found = lexer_at(lexer, text);
	if (found)
		lexer_next(lexer);
	return found;
}

void lexer_expect(struct lexer *lexer, const char *text)
{
	if (!lexer_accept(lexer, text))
		lexer_fail(lexer, "expected '%s'", text);
}
