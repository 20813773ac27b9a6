/* Prints probes in the kernel's own syntax, for `weft events --definitions`. */
#pragma once

#include "probe/probe_site.h"

/*
 * Appends a line for the kernel's kprobe_events or uprobe_events for each instant, entry and exit
 * event of a probe's site. Fields that the kernel's syntax cannot express are left out.
 */
void probe_print_definitions(struct text *out, const struct event_site *site);
