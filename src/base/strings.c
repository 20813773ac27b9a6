#include "base/strings.h"

#include <stdlib.h>

void strings_add(struct strings *strings, const char *text)
{
	*array_push(strings->items, strings->count) = xstrdup(text);
}

void strings_copy(struct strings *into, const struct strings *from)
{
	*into = (struct strings){ 0 };
	for (size_t i = 0; i < from->count; i++)
		strings_add(into, from->items[i]);
}

bool strings_have(const struct strings *strings, const char *text)
{
	for (size_t i = 0; i < strings->count; i++)
		if (strcmp(strings->items[i], text) == 0)
			return true;
	return false;
}

void strings_destroy(struct strings *strings)
{
	for (size_t i = 0; i < strings->count; i++)
		free(strings->items[i]);
	free(strings->items);
	*strings = (struct strings){ 0 };
}

void strings_split(struct strings *strings, const char *list)
{
	scoped_text struct text item = { 0 };
	for (const char *at = list;; at++) {
		if (*at && *at != ',') {
			at += *at == '\\' && at[1] == ',';
			text_putc(&item, *at);
			continue;
		}
		strings_add(strings, text_string(&item));
		item.length = 0;
		if (!*at)
			return;
	}
}

char *string_copy(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

void string_set(char **into, const char *text)
{
	char *old = *into;
	*into = string_copy(text);
	free(old);
}

bool string_equal(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}
