#pragma once

#include "analysis/report/gather.h"
#include "analysis/report/html.h"
#include "analysis/report/json.h"
#include "analysis/report/text.h"
