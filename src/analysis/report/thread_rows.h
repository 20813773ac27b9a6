/* Makes a report's table of threads. A thread that is in several recordings gets one row. */
#pragma once

#include "analysis/report/model.h"

/* Fills `report->threads` with the traced threads that -p allows. Call it after the last event. */
void report_list_threads(struct report *report, const struct query_options *options);
