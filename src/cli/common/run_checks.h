/*
 * Checks the rules of `weft record`, `weft watch` or `weft stat` against the events that exist,
 * once before tracing starts and once after it ends. A misspelt name selects nothing, and without
 * these checks the user would get an empty result and no reason.
 */
#pragma once

#include "record/foreground.h"

/*
 * Warns of options that will have no effect. Returns an error if a filter, a formula (the
 * expression of --by, --sum or --hist) or one of `captures` does not fit the events that the kernel
 * and the programs in scope declare. `captures` may be NULL.
 */
struct error *check_before_run(const struct recorder_options *options,
			       const struct formulas *captures);

/*
 * Warns of patterns, filters, formulas and `captures` that fit none of the event types that are
 * declared in scope or that `reader` has met. `captures` may be NULL. If no event was recorded or
 * lost, it also prints the likely reason, in a line that begins with `empty_message`.
 */
void check_after_run(const struct recorder_options *options, const struct recorder_outcome *outcome,
		     const struct reader *reader, const struct formulas *captures,
		     const char *empty_message);
