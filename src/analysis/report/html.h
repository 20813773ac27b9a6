/* Prints a report as one HTML page, which loads nothing else. Only its flame graph has a script. */
#pragma once

#include "analysis/report/model.h"

/*
 * Appends the page to `out`. The report must have been gathered with `wants_timelines` set in its
 * options.
 */
void report_print_html(struct text *out, struct report *report, const char *title);
