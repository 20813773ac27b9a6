/* Weighs the stack with which each thread left its CPU by the time until it had one again. */
#pragma once

#include "analysis/profile/profile_tree.h"
#include "analysis/query/query.h"

void off_cpu_gather(struct profile_builder *builder, struct query *query);
