/*
 * Keeps plans by the file's build ID, since even one probe needs the whole file decoded. A plan
 * decides which bytes are written into a process, so each user has a private cache. The cache only
 * saves time: if it cannot be read or written, or is damaged, the file is planned again.
 */
#pragma once

#include "patch/plan.h"

/* Does what patch_plan_init() does, through the cache. */
const char *patch_plan_load(struct patch_plan *plan, const struct elf_object *object,
			    const struct number_list *extras);
