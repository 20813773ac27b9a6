#pragma once

#include "analysis/report/model.h"

void report_explain(struct report *report);
