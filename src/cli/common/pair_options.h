/* The options that make pairs of plain events, and their checks against a trace. */
#pragma once

#include "analysis/common/type_info.h"
#include "cli/common/rule_options.h"
#include "rule/rule.h"

/* The state is a struct custom_pairs. */
extern const struct option pair_options[];

/* Warns of an end that the traces lack, but fails if its name seems to be mistyped. */
struct error *custom_pairs_check(const struct custom_pairs *custom_pairs,
				 const struct event_type *const *types, size_t count);

/* Checks the rules' filters, which may also name a pair's duration and either half's fields. */
struct error *custom_pairs_check_filters(const struct custom_pairs *custom_pairs,
					 const struct rules *rules,
					 const struct event_type *const *types, size_t count);
