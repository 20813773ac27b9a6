/* Rules, as the command line builds them: each -e, with the options that follow it. */
#pragma once

#include "base/error.h"
#include "event/type.h"
#include "expr/parse.h"

struct rule {
	struct text names;
	struct text exclusions;
	struct filter filter;
	int level_min;
	int level_max;
};

struct rules {
	struct rule common; /* the options ahead of the first selector */
	struct rule *items;
	size_t count;
};

#define RULES_INIT                             \
	{                                      \
		.common.level_max = LEVEL_LAST \
	}

void rules_destroy(struct rules *rules);

/* Starts a rule. */
struct error *rules_select(struct rules *rules, const char *selector);
/* These change the latest rule or, ahead of the first, every rule. */
struct error *rules_exclude(struct rules *rules, const char *patterns);
struct error *rules_filter(struct rules *rules, const char *expression);
struct error *rules_set_level(struct rules *rules, const char *level, bool only);
/* With no selector, selects every event. */
void rules_finish(struct rules *rules);

struct matcher rule_matcher(const struct rule *rule);
bool rules_select_type(const struct rules *rules, const struct event_type *type);

/* The first filter whose types clash on the events that its rule selects, or that names no field.
 */
struct error *rules_check_filters(const struct rules *rules, const struct event_type *const *types,
				  size_t count, bool check_names);

/* Steps through the patterns of a list. Start with pattern zeroed. */
bool rule_next_pattern(const struct text *list, struct word *pattern);
/* If a pattern matches none of these types: an error with the nearest name. Otherwise NULL. */
struct error *rule_check_pattern(struct word pattern, const struct event_type *const *types,
				 size_t count);
