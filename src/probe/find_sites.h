/* Finds a probe's places. */
#pragma once

#include "probe/finder.h"

struct error *probe_find_sites(struct probe_finder *finder, const struct rule *rule,
			       const struct probe_spec *spec);
