/*
 * Escapes text from traced programs, so that it cannot control a terminal or be taken for markup.
 * Any bytes are accepted, whether or not they are valid UTF-8. Functions with an `out` parameter
 * append to it.
 */
#pragma once

#include "base/text.h"

/*
 * Appends `text` so that it is safe to print on a terminal. Control characters, Unicode direction
 * overrides and invalid UTF-8 become backslash escapes.
 */
void escape_terminal(struct text *out, const char *text, size_t length);

/*
 * Returns a copy of `text` that is safe to print on a terminal, with the escapes of
 * escape_terminal(). The caller frees it.
 */
char *escape_terminal_copy(const char *text);

/*
 * Appends `text` in double quotes. Quotes, backslashes and whatever is unsafe on a terminal become
 * backslash escapes.
 */
void escape_quoted(struct text *out, const char *text, size_t length);

/*
 * Appends `text` as a JSON string, with its quotes. JSON cannot hold invalid UTF-8, so each invalid
 * byte becomes the four characters \xNN.
 */
void escape_json(struct text *out, const char *text, size_t length);

/*
 * Appends `text` as a quoted CSV cell. Line ends and tabs are kept, and other unsafe characters
 * become backslash escapes. If a spreadsheet could take the text for a formula, or if the text
 * begins with an apostrophe, an apostrophe is put in front of it.
 */
void escape_csv(struct text *out, const char *text, size_t length);

/*
 * Appends `text` as the content or attribute value of an XML or HTML element. Markup characters
 * become character references, and whatever is unsafe on a terminal becomes a backslash escape.
 */
void escape_xml(struct text *out, const char *text, size_t length);

/*
 * Appends `text` as one word, for a file whose fields are separated by spaces. A space, a % and any
 * byte that is not printable ASCII become %XX. Empty text becomes %00.
 */
void escape_word(struct text *out, const char *text, size_t length);

/* Decodes, in place, the %XX escapes that escape_word() wrote. Returns `word`. */
char *unescape_word(char *word);
