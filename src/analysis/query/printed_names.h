/*
 * Lets the rules of commands that read traces name an event exactly as `weft view` prints it. The
 * selector grammar alone cannot do that: a kernel event's printed name lacks its source, such as
 * "kernel:", and a name in another tracer's trace may be any text.
 */
#pragma once

#include "rule/rule.h"

/*
 * Returns whether `text` is the printed name of an event or a pair among `types`, or a list of such
 * names with commas between them.
 */
bool names_are_printed(const char *text, const struct event_type *const *types, size_t count);

/*
 * Makes each rule also select or exclude the events among `types` that it names by their printed
 * names. Fails for a selector or an exclusion that is neither valid nor such a name.
 */
struct error *rules_resolve_printed(struct rules *rules, const struct event_type *const *types,
				    size_t count);
