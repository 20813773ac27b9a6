/* Tells users why their rules may not select what they meant. */
#pragma once

#include "rule/rule.h"

/* Of patterns in perf's spelling. */
void advise_on_spelling(const struct rules *rules);
/* Of patterns that match none of these types. Gives whether there was one. */
bool advise_on_patterns(const struct rules *rules, const struct event_type *const *types,
			size_t count);
void advise_on_kernel_patterns(const struct rules *rules, const struct event_type *const *types,
			       size_t count);

/* Of exclusions that match none of them. */
void advise_on_exclusions(const struct rules *rules, const struct event_type *const *types,
			  size_t count);
void advise_on_kernel_exclusions(const struct rules *rules, const struct event_type *const *types,
				 size_t count);
