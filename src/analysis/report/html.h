#pragma once

#include "analysis/report/model.h"

void report_draw(struct text *out, struct report *report, const char *title);
