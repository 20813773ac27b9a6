/* Finds in a file's plan the points that one probe needs. */
#pragma once

#include "patch/plan.h"

/* Points that belong to a plan. The caller frees `items`. */
struct point_list {
	const struct planned_point **items;
	size_t count;
};

/* What a probe has to see. */
enum probe_need {
	NEEDS_INSTRUCTION, /* each time that an instruction runs */
	NEEDS_CALLS,	   /* each call of the function that begins there */
	NEEDS_RETURNS,	   /* each call, and each way in which it ends */
};

/*
 * Appends the points for a probe at `address`. A function's exits include those of its cold parts
 * and of the functions that it jumps to. Returns NULL, or the reason why the probe cannot be
 * patched, for the user.
 */
const char *patch_plan_find_probe(const struct patch_plan *plan, uint64_t address,
				  enum probe_need need, struct point_list *points);

/*
 * Appends the points around the system calls that the agent must know of. Returns false if one that
 * comes before such a call cannot be patched.
 */
bool patch_plan_find_syscalls(const struct patch_plan *plan, struct point_list *points);
