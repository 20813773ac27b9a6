/* Adds to a report the instances that were still in progress when the recording ended. */
#pragma once

#include "analysis/report/model.h"

/*
 * Sets the callbacks of `state`, so that trace_state_finish() adds its unfinished instances to
 * `report`.
 */
void report_watch_unfinished(struct report *report, struct trace_state *state);

/*
 * Adds the unfinished instances that began before --begin, by reading the traces again from their
 * start. It does nothing without --begin, and gives up if too many events precede the window.
 */
void report_find_earlier_unfinished(struct report *report, const struct query *query);
