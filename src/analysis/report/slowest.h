#pragma once

#include "analysis/report/model.h"

/* exit is NULL for an unfinished instance. */
void report_keep_slow(struct report *report, struct pair_stats *pair,
		      const struct pair_instance *instance, const struct event *exit);

void report_choose_slowest(struct report *report);
