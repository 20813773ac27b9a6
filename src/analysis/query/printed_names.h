/*
 * Lets a reader's rules name an event as `weft view` prints it. The selectors' grammar cannot say
 * that by itself, since a kernel event's name has no source, and a foreign trace's may be any text.
 */
#pragma once

#include "rule/rule.h"

/* Whether the text is the name of an event or a pair, or a list of such names. */
bool names_are_printed(const char *text, const struct event_type *const *types, size_t count);

/*
 * Adds to the rules the events that they name in that way. It fails for a selector or an exclusion
 * that could not be parsed, and is no such name either.
 */
struct error *rules_resolve_printed(struct rules *rules, const struct event_type *const *types,
				    size_t count);
