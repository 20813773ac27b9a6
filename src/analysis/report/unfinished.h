#pragma once

#include "analysis/report/model.h"

/* Has the story's unfinished pairs counted when it finishes. */
void report_watch_unfinished(struct report *report, struct trace_state *state);

void report_find_earlier_unfinished(struct report *report, const struct query *query);
