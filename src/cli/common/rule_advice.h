/* Warns of patterns and exclusions that probably do not select what the user meant. */
#pragma once

#include "rule/rule.h"

/* Warns of each application pattern that looks like perf's name for a kernel event. */
void advise_on_spelling(const struct rules *rules);

/* Warns of each application pattern that matches none of `types`. Returns whether it warned. */
bool advise_on_patterns(const struct rules *rules, const struct event_type *const *types,
			size_t count);

/* Warns of each kernel pattern and each probe that matches none of `types`. */
void advise_on_kernel_patterns(const struct rules *rules, const struct event_type *const *types,
			       size_t count);

/* Warns of each exclusion of application events that matches none of `types`. */
void advise_on_exclusions(const struct rules *rules, const struct event_type *const *types,
			  size_t count);

/* Warns of each exclusion of kernel events that matches none of `types`. */
void advise_on_kernel_exclusions(const struct rules *rules, const struct event_type *const *types,
				 size_t count);
