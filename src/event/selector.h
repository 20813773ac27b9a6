/*
 * Parses selectors, such as "shop:*,syscall:read", with which every command chooses events. A
 * selector becomes lists of patterns, one list for each kind of source.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "event/probe_spec.h"
#include "event/type.h"

/* The selector for all of the kernel's tracepoints and system calls. */
#define SELECTOR_ALL_KERNEL "kernel:*,syscall:*"

/* The prefix of the selectors for sampled perf events, as in "sample:99hz". */
#define SAMPLE_PREFIX "sample:"

/*
 * The parsed form of selectors or exclusions. In `applications` and `kernel`, a newline ends each
 * pattern.
 */
struct patterns {
	struct text applications; /* patterns for application events, such as "shop:*" */
	struct text kernel;	  /* patterns with their source's prefix, such as "syscall:read" */
	struct probe_spec *probes;
	size_t probe_count;
};

/* Appends copies of all the patterns and probe selectors in `from` to `into`. */
void patterns_copy(struct patterns *into, const struct patterns *from);
void patterns_destroy(struct patterns *patterns);

/*
 * Advances `pattern` to the next line of `list`, without its newline, and returns false at the end.
 * Zero `pattern` before the first call.
 */
bool pattern_next(const struct text *list, struct substring *pattern);

/*
 * Parses `selector`, and appends its patterns to `patterns`. Commas separate the items. An item
 * without a colon inherits the prefix of the item before it, so
 * "shop:order,refund,syscall:read,write" selects two shop events and two system calls.
 */
struct error *selector_parse(const char *selector, struct patterns *patterns);

/*
 * Parses a list of exclusions, and appends its patterns to `patterns`. The syntax is that of
 * selectors, except that a bare name with no prefix to inherit matches that name in every source.
 */
struct error *selector_parse_exclusions(const char *list, struct patterns *patterns);

/*
 * Returns whether a kernel `pattern` matches any of an event type's `selectors`, each of which ends
 * with a newline. A * in the pattern never matches a colon.
 */
bool kernel_pattern_matches(struct substring pattern, const char *selectors);

/*
 * Returns a warning if an application `pattern` looks like perf's name for a kernel tracepoint,
 * such as "sched:sched_switch", which lacks weft's "kernel:" prefix. Otherwise returns NULL.
 */
struct error *selector_warn_perf_syntax(const char *pattern, size_t length);
