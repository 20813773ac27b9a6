/* Finds the very file that a process had mapped. One of another build will not do. */
#pragma once

#include "session/atlas.h"

/* pid is ours for the process, or 0. Sets the region's object and bias, if it can. */
void region_open(struct region *region, struct atlas *atlas, uint32_t pid);
