#pragma once

#include "analysis/profile/profile_tree.h"
#include "analysis/query/query.h"
#include "rule/formula.h"

struct weighing {
	bool is_off_cpu;
	const struct formula *formula; /* with neither, each stack weighs 1 */
	bool keeps_mangling;
};

void profile_gather(struct profile *profile, struct query *query, const struct weighing *weighing);
