/* Prints a report as text for a terminal. */
#pragma once

#include "analysis/report/model.h"

/* Appends the report to `out`. Headings are bold if `report->printer.colour` is set. */
void report_print_text(struct text *out, struct report *report);
