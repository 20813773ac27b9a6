/* Writes a report's notes, which tell the user which figures are incomplete, and why. */
#pragma once

#include "analysis/report/model.h"

/* Fills `report->notes`. Call it last, when all else in the report has been gathered. */
void report_add_notes(struct report *report);
