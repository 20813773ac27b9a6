/* Cuts TSDL, the language of CTF 1.8's metadata, into tokens. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SYMBOL };

/* After the first error, every token is TOKEN_END. So a parser's loops end without a test. */
struct lexer {
	const char *at; /* in text that ends with a NUL */
	unsigned line;
	bool is_in_weft_comment; /* see WEFT_ONLY_COMMENT */
	struct error *err;

	enum token_kind kind;
	struct text text; /* a word has the dots of a path; a string has its escapes undone */
	uint64_t number;  /* a character constant is a number too */
};

void lexer_start(struct lexer *lexer, const char *source);
void lexer_next(struct lexer *lexer);
__attribute__((format(printf, 2, 3))) void lexer_fail(struct lexer *lexer, const char *format, ...);

/* These test for a word or a symbol. The last two move past it. */
bool lexer_at(struct lexer *lexer, const char *text);
bool lexer_accept(struct lexer *lexer, const char *text);
void lexer_expect(struct lexer *lexer, const char *text);
