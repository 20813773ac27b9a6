#pragma once

#include "analysis/report/model.h"

void report_list_threads(struct report *report, const struct query_options *options);
