/* The options that make pairs of plain events, and their checks against a trace. */
#pragma once

#include "analysis/common/type_info.h"
#include "cli/common/options.h"
#include "rule/rule.h"

/* The state is a struct chosen_pairs. */
extern const struct option pair_options[];

/* Warns of an end that the traces lack, but fails if its name seems to be mistyped. */
struct error *chosen_pairs_check(const struct chosen_pairs *chosen,
				 const struct event_type *const *types, size_t count);

/* Checks the rules' filters, which may also name a pair's duration and either half's fields. */
struct error *chosen_pairs_check_filters(const struct chosen_pairs *chosen,
					 const struct rules *rules,
					 const struct event_type *const *types, size_t count);
