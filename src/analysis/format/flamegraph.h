/* A profile as one SVG file, which needs nothing else. */
#pragma once

#include "analysis/profile/profile.h"

/* unit is what the weights count, such as "stacks" or "ns". */
void flamegraph_draw(struct text *out, const struct profile *profile, const char *title,
		     const char *unit);
