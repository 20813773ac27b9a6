/* Finds a probe's prototype. */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

void probe_find_prototype(struct kernel_catalog *catalog, const struct event_site *site);
