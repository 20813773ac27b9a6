/*
 * Explains a report's slowest instances. It reads the events during each instance again, and splits
 * the instance's duration by what its thread was doing: running, waiting for a CPU, or blocked, and
 * why.
 */
#pragma once

#include "analysis/report/model.h"

/* Sets the `explanation` of each instance in `report->slowest`, and any `fields` that it lacks. */
void report_explain(struct report *report);
