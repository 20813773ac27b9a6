/*
 * Describes the fields of a probe's events: the function's address and caller, its parameters and
 * result, and the fetches that the user has added.
 */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

/*
 * How to fetch two addresses at a probe's entry. The fetches depend on how the probe is attached,
 * so the kernel source supplies them.
 */
struct entry_addresses {
	struct fetch function; /* the address of the probed function */
	struct fetch caller;   /* the address that the function will return to */
};

/*
 * Adds the fields to all the events of a probe's site. Call probe_find_prototype() first. Returns
 * an error if one of the user's fetches is wrong.
 */
struct error *probe_describe_fields(const struct kernel_catalog *catalog, struct event_site *site,
				    const struct entry_addresses *addresses);

/*
 * Adds a warning to the catalog if an expression uses the site's `ret` and its type is not known.
 * The reason is that "ret < 0" is never true of a 32-bit result that is read as a whole register.
 */
void probe_warn_of_untyped_result(struct kernel_catalog *catalog, const struct event_site *site);
