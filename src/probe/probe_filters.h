/* Binds the rules' filters to a probe's events, for either way of placing the probe. */
#pragma once

#include "bpf/filter.h"
#include "probe/probe_site.h"

/*
 * A probe that has only one event gets only the filter `entry`, or only `exit_at_exit` if that
 * event is the function's return. This also sets the entry's `exit_always_recorded`. The caller
 * destroys `ret` after a failure too.
 */
struct error *probe_bind_filters(const struct rules *rules, struct event_site *site,
				 struct pair_filters *ret);
