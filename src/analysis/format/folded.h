/* Prints a profile as folded stacks, the input of flame graph tools. */
#pragma once

#include "analysis/profile/profile_tree.h"

/* Is called after each line, and may empty the text. Returns false to end the printing. */
typedef bool folded_line_handler(void *argument);

/*
 * Appends a line for each stack, with its frames outermost first and joined by semicolons, and then
 * its weight. The lines can be far larger than the profile, so `on_line` should write them out.
 */
void folded_print(struct text *out, const struct profile *profile, folded_line_handler *on_line,
		  void *argument);
