/* Finds the parameters and result of a probed function, in DWARF or in the kernel's BTF. */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

/*
 * Sets the `prototype` of the site's probe, which stays empty if nothing reliably describes the
 * function. For a kernel probe it also sets `has_namesakes`, `has_clones` and `btf_name`. All the
 * sites must have been listed first.
 */
void probe_find_prototype(struct kernel_catalog *catalog, const struct event_site *site);
