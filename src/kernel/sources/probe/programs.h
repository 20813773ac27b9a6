/* The programs for probes. */
#pragma once

#include "kernel/attach/kernel_source.h"

struct error *probes_attach(struct hooks *hooks, struct event_site *sites, size_t count);
