/* The grammar of selectors, which every command shares. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/*
 * Appends the patterns of a selector to a matcher's list. A comma separates names, and a name with
 * no colon keeps the provider of the one before: "shop:order,refund,db:*".
 */
struct error *selector_parse(const char *selector, struct text *patterns);
/* The same for exclusions, where a name with no provider stands for that name in any. */
struct error *selector_parse_exclusions(const char *list, struct text *patterns);
/* For a pattern in perf's spelling, such as "sched:sched_switch": a warning. Otherwise NULL. */
struct error *selector_check_spelling(const char *pattern, size_t length);
