/* A growing list of strings, and helpers for single strings that may be NULL. */
#pragma once

#include "base/text.h"

/* A list that owns its strings. A zeroed list is empty. */
struct strings {
	char **items;
	size_t count;
};

/* Appends a copy of `text` to the list. */
void strings_add(struct strings *strings, const char *text);

/* Initialises `into` as a copy of `from`, without freeing what `into` held. */
void strings_copy(struct strings *into, const struct strings *from);

/* Returns whether the list contains a string that equals `text`. */
bool strings_have(const struct strings *strings, const char *text);

/* Frees the strings, and leaves the list empty. */
void strings_destroy(struct strings *strings);

/* Appends each item of the comma-separated `list`. Within an item, "\," stands for a comma. */
void strings_split(struct strings *strings, const char *list);

/* Returns a copy of `text` that the caller frees, or NULL if `text` is NULL. */
char *string_copy(const char *text);

/* Frees `*into`, and replaces it with a copy of `text`, which may be NULL. */
void string_set(char **into, const char *text);

/* Returns whether two strings are equal. Either may be NULL, which equals only NULL. */
bool string_equal(const char *a, const char *b);
