/* Prints probes in the kernel's own syntax. */
#pragma once

#include "probe/probe_site.h"

void probe_print_definitions(struct text *out, const struct event_site *site);
