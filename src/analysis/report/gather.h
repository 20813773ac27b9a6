/*
 * Gathers a report. One pass over the traces gives the statistics, in memory that does not grow
 * with the number of events. A second pass seeks to the slowest instances, to explain them.
 */
#pragma once

#include "analysis/report/model.h"

/*
 * Reads `query` to its end, and fills in `report`, which borrows `options`. `report` must stay at
 * its address, and be destroyed even after a failure.
 */
struct error *report_gather(struct report *report, const struct report_options *options,
			    struct query *query);
