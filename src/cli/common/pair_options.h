/*
 * The options --pair and --key, with which a command that reads traces treats two ordinary events
 * as an entry and an exit, and the checks of those options against a trace.
 */
#pragma once

#include "analysis/common/type_info.h"
#include "cli/common/rule_options.h"
#include "rule/rule.h"

/* The table of --pair and --key. The options fill in a `struct custom_pairs`. */
extern const struct option pair_options[];

/*
 * Warns of each pair whose start event is among `types` while its end event is not. If the end's
 * name seems to be mistyped, it returns an error instead.
 */
struct error *custom_pairs_check(const struct custom_pairs *custom_pairs,
				 const struct event_type *const *types, size_t count);

/*
 * Checks the filters of `rules` against `types`. A filter on one of `custom_pairs` may also name
 * the pair's duration, and the fields of both its start event and its end event.
 */
struct error *custom_pairs_check_filters(const struct custom_pairs *custom_pairs,
					 const struct rules *rules,
					 const struct event_type *const *types, size_t count);
