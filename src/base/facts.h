/* Adds keys and values to a line, each after a comma: as a JSON object has them, or for people. */
#pragma once

#include "base/strings.h"

struct facts {
	struct text *out;
	bool json;
};

/* For people, one that is NULL or empty is left out. */
void facts_text(const struct facts *facts, const char *key, const char *text);
void facts_list(const struct facts *facts, const char *key, const struct strings *list);
void facts_number(const struct facts *facts, const char *key, uint64_t number);
/* The value is written as it is. */
void facts_plain(const struct facts *facts, const char *key, const char *value);
/* Text alone, with no key. */
void facts_quote(const struct facts *facts, const char *text);
