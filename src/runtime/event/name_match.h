/*
 * Decides whether a rule selects an event, by the event's name and level. libweft shares this code
 * with the trace readers, so that a selector means the same to both. It allocates nothing, and
 * reads no byte outside the substrings that it is given.
 */
#pragma once

#include "runtime/event/declaration.h"

/*
 * The part of a rule that tests names and levels. `names` and `exclusions` are lists of patterns,
 * each of which ends with a newline.
 */
struct matcher {
	struct substring names;
	struct substring exclusions;
	int level_min;
	int level_max;
};

/*
 * The parts of an event's full name, which is "provider:name" and then the phase's suffix. A kernel
 * event has an empty provider, and no colon.
 */
struct event_name {
	struct substring provider;
	struct substring name;
	enum phase phase;
};

/*
 * Returns whether `pattern` matches "provider:name" followed by `suffix`. In the pattern, * stands
 * for any text.
 */
bool pattern_matches(struct substring pattern, const struct event_name *name, const char *suffix);

/* Returns whether `pattern`, in which * stands for any text, matches all of `name`. */
static inline bool pattern_matches_name(struct substring pattern, struct substring name)
{
	return pattern_matches(pattern, &(struct event_name){ .name = name }, "");
}

/*
 * Returns whether the event has a level in the matcher's range, and matches one of its names and
 * none of its exclusions. A pattern that names a pair without _entry or _exit matches both its
 * entry and its exit.
 */
bool matcher_selects(const struct matcher *matcher, const struct event_name *name, int level);
