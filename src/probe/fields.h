/* The fields of a probe's events. */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

struct entry_addresses {
	struct fetch function;
	struct fetch caller;
};

struct error *probe_describe_fields(const struct kernel_catalog *catalog, struct event_site *site,
				    const struct entry_addresses *addresses);

void probe_warn_of_untyped_result(struct kernel_catalog *catalog, const struct event_site *site);
