/* Prints a report as one JSON object. docs/reference/reports.md describes its keys. */
#pragma once

#include "analysis/report/model.h"

void report_print_json(struct text *out, struct report *report);
