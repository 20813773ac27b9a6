#pragma once

#include "analysis/report/model.h"

void report_add_notes(struct report *report);
