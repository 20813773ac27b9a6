/* Draws a profile as a flame graph: one SVG file with zoom and search, which loads nothing else. */
#pragma once

#include "analysis/profile/profile.h"

/* Appends the SVG to `out`. `unit` says what the weights count, such as "stacks" or "ns". */
void flamegraph_draw(struct text *out, const struct profile *profile, const char *title,
		     const char *unit);
