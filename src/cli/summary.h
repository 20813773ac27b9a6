/* What `weft record` says of its rules at the start, and of its trace at the end. */
#pragma once

#include "session/foreground.h"

/* Types that clash in a filter, by what the programs in scope declare. */
struct error *summary_foresee(const struct session_options *options);
void summary_print(const struct session_options *options, const struct outcome *outcome);
