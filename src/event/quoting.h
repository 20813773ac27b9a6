/*
 * Reads the double-quoted strings in selectors and probe definitions, as escape_quoted() writes
 * them.
 */
#pragma once

#include <stddef.h>

/*
 * Returns the length, including both quotes, of the quoted string at the start of `text`. Returns 0
 * if `text` does not begin with a quote, or if the closing quote is missing.
 */
size_t quoted_length(const char *text);

/*
 * Decodes the backslash escapes in `text`, which is what stood between the quotes. An unknown
 * escape is kept as it is. The caller frees the result.
 */
char *quoted_decode(const char *text, size_t length);

/*
 * Returns the length of the first item of a comma-separated `list`. Commas inside quotes,
 * parentheses or angle brackets, as in a C++ name, do not end the item.
 */
size_t quoted_item_length(const char *list);
