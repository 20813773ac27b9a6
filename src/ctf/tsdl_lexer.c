#include "ctf/tsdl_lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

void lexer_fail(struct lexer *lexer, const char *format, ...)
{
	scoped_text struct text message = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&message, format, args);
	va_end(args);
	error_keep(&lexer->err, error_new("line %u: %s", lexer->line, text_string(&message)));
	lexer->kind = TOKEN_END;
}

static void skip_blanks(struct lexer *lexer)
{
	for (;;) {
		const char *end = lexer->at + 1;
		if (strncmp(lexer->at, "//", 2) == 0) {
			end = strchrnul(lexer->at, '\n');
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

static void take_string(struct lexer *lexer)
{
	lexer->kind = TOKEN_STRING;
	for (lexer->at++; *lexer->at != '"'; lexer->at++) {
		bool escaped = *lexer->at == '\\';
		char c = *(lexer->at += escaped);
		if (!c) {
			lexer_fail(lexer, "a string does not end");
			return;
		}
		if (escaped && c == 'n')
			c = '\n';
		else if (escaped && c == 't')
			c = '\t';
		text_putc(&lexer->text, c);
	}
	lexer->at++;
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

	if (*at == '"') {
		take_string(lexer);
	} else if (isdigit((unsigned char)at[*at == '-' || *at == '+'])) {
		take_number(lexer);
	} else if (starts_word(*at)) {
		lexer->kind = TOKEN_WORD;
		while (starts_word(*lexer->at) || isdigit((unsigned char)*lexer->at) ||
		       (*lexer->at == '.' && starts_word(lexer->at[1])))
			text_putc(&lexer->text, *lexer->at++);
	} else {
		size_t length = strncmp(at, "...", 3) == 0 ? 3 : strncmp(at, ":=", 2) == 0 ? 2 : 1;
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
