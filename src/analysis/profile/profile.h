/* Builds a profile from the stacks of the events that a query selects, for `weft export`. */
#pragma once

#include "analysis/profile/profile_tree.h"
#include "analysis/query/query.h"
#include "rule/formula.h"

/* How a profile weighs each stack. With neither `is_off_cpu` nor `formula`, each stack weighs 1. */
struct profile_options {
	/* Weigh a context switch's stack by the time that its thread was off the CPU. */
	bool is_off_cpu;
	/* Weigh an event's stack by the value of this expression on the event. May be NULL. */
	const struct formula *formula;
	bool keeps_mangling;
};

/* Reads `query` to its end, and fills in `profile`, which the caller destroys. */
void profile_gather(struct profile *profile, struct query *query,
		    const struct profile_options *options);
