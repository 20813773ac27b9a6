#pragma once

#include "analysis/report/model.h"

void report_print(struct text *out, struct report *report);
