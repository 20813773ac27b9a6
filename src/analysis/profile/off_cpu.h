/*
 * Builds an off-CPU profile, which shows where threads waited. The stack with which a thread left
 * its CPU is weighted by the nanoseconds until the thread ran again.
 */
#pragma once

#include "analysis/profile/profile_tree.h"
#include "analysis/query/query.h"

/* Reads `query` to its end, and adds the stacks of its context switches to the profile. */
void off_cpu_gather(struct profile_builder *builder, struct query *query);
