/*
 * The severity levels of application events, with LTTng's names and numbers: 0 is the most severe.
 */
#pragma once

#include "base/error.h"

/*
 * Parses a level, given as its number or as its name in upper or lower case. The name may have the
 * prefix WEFT_, TRACE_ or LTTNG_UST_TRACEPOINT_LOGLEVEL_.
 */
struct error *level_parse(const char *text, int *ret);

/* Returns a level's name in lower case, or "any" if `level` is out of range. */
const char *level_name(int level);
