/* A list of strings that it owns. All zeros is empty. */
#pragma once

#include "base/text.h"

struct strings {
	char **items;
	size_t count;
};

void strings_add(struct strings *strings, const char *text);
void strings_copy(struct strings *into, const struct strings *from);
bool strings_have(const struct strings *strings, const char *text);
void strings_destroy(struct strings *strings);

/* Adds the items of a list with commas, where "\," is a comma itself. */
void strings_split(struct strings *strings, const char *list);

/* For strings that may be NULL. */
char *string_copy(const char *text);
void string_set(char **into, const char *text);
bool strings_equal(const char *a, const char *b);
