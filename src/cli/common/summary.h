/* What the commands that trace say of their rules at the start, and of what came of them at the
 * end. */
#pragma once

#include "record/foreground.h"

/* Types that clash in a filter or a formula, by what the programs in scope declare. captures may be
 * NULL. */
struct error *summary_foresee(const struct recorder_options *options,
			      const struct formulas *captures);

/* Compares the rules with the types that were met. If no event was, it says why, after those words.
 */
void summary_review(const struct recorder_options *options, const struct recorder_outcome *outcome,
		    const struct reader *reader, const struct formulas *captures,
		    const char *emptiness);
/* With a line for their total, if there is a noun. */
void summary_print_losses(const struct recorder_options *options, const struct totals *totals,
			  const char *noun);

/* All of that, for a recording. */
void summary_print(const struct recorder_options *options, const struct recorder_outcome *outcome,
		   const struct output *output);
