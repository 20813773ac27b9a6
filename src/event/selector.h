/* The grammar of selectors, which every command shares. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "event/probe_spec.h"
#include "event/type.h"

#define KERNEL_SOURCES "kernel:*,syscall:*"
#define SAMPLE_WORD "sample:"

/* Lists of patterns, each with a newline. The kernel's begin with the word of their source. */
struct patterns {
	struct text applications;
	struct text kernel;
	struct probe_spec *probes;
	size_t probe_count;
};

void patterns_copy(struct patterns *into, const struct patterns *from);
void patterns_destroy(struct patterns *patterns);

/* Steps through a list. Start with pattern zeroed. */
bool pattern_next(const struct text *list, struct word *pattern);

/*
 * Appends the patterns of a selector. A comma separates names, and a name with no colon keeps what
 * came before the previous one: "shop:order,refund,syscall:read,write".
 */
struct error *selector_parse(const char *selector, struct patterns *patterns);

/* The same for exclusions, where a name that stands alone is that name in any source. */
struct error *selector_parse_exclusions(const char *list, struct patterns *patterns);

/* Whether a pattern for the kernel fits one of these spellings. No * stands for a colon. */
bool selector_fits(struct word pattern, const char *spellings);

/* For a pattern in perf's spelling, such as "sched:sched_switch": a warning. Otherwise NULL. */
struct error *selector_check_spelling(const char *pattern, size_t length);
