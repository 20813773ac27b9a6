/*
 * Finds the mistakes in rules that show only against the event types that exist, such as a misspelt
 * field, or a pattern that matches nothing.
 */
#pragma once

#include "rule/rule.h"

/*
 * Checks a rule's filter against those of `types` that the rule selects. Returns an error if the
 * filter needs the exit of a pair whose exit the rule does not select, if its operands' types clash
 * or, with `check_names`, if it names a field that none of those types has.
 */
struct error *rule_check_filter(const struct rule *rule, const struct event_type *const *types,
				size_t count, bool check_names);

/* Checks each rule's filter with rule_check_filter(), and returns the first error. */
struct error *rules_check_filters(const struct rules *rules, const struct event_type *const *types,
				  size_t count, bool check_names);

/*
 * Returns NULL if the application `pattern` matches any of `types`. Otherwise returns an error that
 * suggests the nearest name. A newline must follow the pattern, as it does after pattern_next().
 */
struct error *rule_check_pattern(struct substring pattern, const struct event_type *const *types,
				 size_t count);

/*
 * Returns NULL if the kernel `pattern` matches any of `types`. Otherwise returns an error that
 * suggests the nearest selector.
 */
struct error *rule_check_kernel_pattern(struct substring pattern,
					const struct event_type *const *types, size_t count);
