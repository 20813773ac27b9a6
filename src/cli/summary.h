/* What `weft record` says at its end. */
#pragma once

#include "session/foreground.h"

void summary_print(const struct session_options *options, const struct outcome *outcome);
