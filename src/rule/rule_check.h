/* Finds the mistakes in rules that only show beside the event types that there are. */
#pragma once

#include "rule/rule.h"

/*
 * The first filter whose types clash on the events that its rule selects or, with check_names, that
 * names no field of any.
 */
struct error *rule_check_filter(const struct rule *rule, const struct event_type *const *types,
				size_t count, bool check_names);
struct error *rules_check_filters(const struct rules *rules, const struct event_type *const *types,
				  size_t count, bool check_names);

/* If a pattern matches none of these types: an error with the nearest name. Otherwise NULL. */
struct error *rule_check_pattern(struct word pattern, const struct event_type *const *types,
				 size_t count);
struct error *rule_check_kernel_pattern(struct word pattern, const struct event_type *const *types,
					size_t count);
