#pragma once

#include "analysis/report/model.h"

/* It must stay where it is, and be destroyed after a failure too. The options are borrowed. */
struct error *report_gather(struct report *report, const struct report_options *options,
			    struct query *query);
