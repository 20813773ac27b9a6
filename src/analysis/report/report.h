/*
 * All that a command needs for `weft report`: report_gather() fills in a struct report, and one of
 * three functions prints it as text, JSON or HTML.
 */
#pragma once

#include "analysis/report/gather.h"
#include "analysis/report/html.h"
#include "analysis/report/json.h"
#include "analysis/report/text.h"
