/* Text in double quotes within a selector or a definition, as escape_quoted() writes it. */
#pragma once

#include <stddef.h>

/* Returns the length, with both quotes, of the quoted text that this begins with, or else 0. */
size_t quoted_length(const char *text);

/* Undoes the escapes of what is between the quotes. An unknown escape stays. The caller frees it.
 */
char *quoted_decode(const char *text, size_t length);

/* Returns the length of a list's first item, which ends at a comma outside quotes and brackets. */
size_t quoted_item_length(const char *list);
