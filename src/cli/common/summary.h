/* Prints on standard error what a finished recorder has recorded and lost. */
#pragma once

#include "record/foreground.h"

/*
 * Prints an indented line for each cause of loss in `totals`, and for each way in which events are
 * incomplete. If `noun` is not NULL and any event was lost or has an incomplete value, a line with
 * the total comes first, such as "3 events lost" for the noun "event".
 */
void summary_print_losses(const struct recorder_options *options, const struct totals *totals,
			  const char *noun);

/*
 * Prints all that `weft record` says at its end: warnings about the rules, the number of events,
 * the trace's size and directory, and the losses.
 */
void summary_print(const struct recorder_options *options, const struct recorder_outcome *outcome,
		   const struct output *output);
