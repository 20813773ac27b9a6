/*
 * Decides whether a rule selects an event. libweft shares this with the readers, so that a selector
 * means the same to both. It allocates nothing, and reads no byte outside the words it is given.
 */
#pragma once

#include "runtime/event/declaration.h"

/* The part of a rule that looks at names and levels. A newline ends each pattern in the lists. */
struct matcher {
	struct word names;
	struct word exclusions;
	int level_min;
	int level_max;
};

/* "provider:name" and the half's suffix, in pieces. A kernel event has no provider. */
struct event_name {
	struct word provider;
	struct word name;
	enum phase phase;
};

/* In a pattern, * stands for any text. */
bool pattern_matches(struct word pattern, const struct event_name *name, const char *suffix);

/* The same for any name. */
static inline bool pattern_matches_word(struct word pattern, struct word name)
{
	return pattern_matches(pattern, &(struct event_name){ .name = name }, "");
}

/* A pair's own name stands for both halves. */
bool matcher_selects(const struct matcher *matcher, const struct event_name *name, int level);
