/* Makes text from traced programs safe to show. Any bytes are accepted, valid UTF-8 or not. */
#pragma once

#include "base/text.h"

/* Control characters, direction overrides and invalid UTF-8 become backslash escapes. */
void escape_terminal(struct text *out, const char *text, size_t length);
/* The same for the caller to free. */
char *escape_copy(const char *text);
/* As escape_terminal(), in double quotes, with quotes and backslashes escaped too. */
void escape_quoted(struct text *out, const char *text, size_t length);
/* A JSON string. JSON cannot hold invalid UTF-8, so each such byte becomes the text \xNN. */
void escape_json(struct text *out, const char *text, size_t length);

/*
 * A quoted cell of CSV. Line ends and tabs stay, and the rest is as in escape_terminal(). A ' goes
 * ahead of text that a spreadsheet could take for a formula, or that begins with one itself.
 */
void escape_csv(struct text *out, const char *text, size_t length);

/* As escape_terminal(), for the text or an attribute of XML. */
void escape_xml(struct text *out, const char *text, size_t length);

/* With %XX for a space, a % and what is no printable ASCII. Nothing at all is %00. */
void escape_word(struct text *out, const char *text, size_t length);
/* The reverse, in place. */
char *unescape_word(char *word);
