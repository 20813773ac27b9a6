/* Splits TSDL, the language of CTF 1.8's metadata, into tokens. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SYMBOL };

/*
 * A position in TSDL text, and the current token. After the first error every token is TOKEN_END,
 * so a parser's loops end without testing for errors. The caller frees `text` and takes ownership
 * of `err`.
 */
struct lexer {
	const char *at; /* the next character to read, in text that ends with a NUL */
	unsigned line;
	/*
	 * Whether `at` is in a comment that hides metadata from other readers, and that Weft parses
	 * (see WEFT_ONLY_COMMENT).
	 */
	bool is_in_weft_comment;
	struct error *err;

	enum token_kind kind;
	/*
	 * The token's text. A path such as "a.b" is one word, and a string has its escapes undone.
	 */
	struct text text;
	uint64_t number; /* the value of a TOKEN_NUMBER, which may be a character constant */
};

/* Sets up a lexer at the first token of `source`, which it borrows. */
void lexer_start(struct lexer *lexer, const char *source);
void lexer_next(struct lexer *lexer);
/* Records an error at the current line, unless the lexer has one already, and ends the input. */
__attribute__((format(printf, 2, 3))) void lexer_fail(struct lexer *lexer, const char *format, ...);

/* Returns whether the current token is this word or symbol. */
bool lexer_at(struct lexer *lexer, const char *text);
/* Moves past the current token, and returns true, if it is this word or symbol. */
bool lexer_accept(struct lexer *lexer, const char *text);
/* Moves past the current token if it is this word or symbol, and otherwise records an error. */
void lexer_expect(struct lexer *lexer, const char *text);
