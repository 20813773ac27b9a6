/*
 * Turns a probe spec, such as "uprobe:libc:malloc", into event sites at addresses in files or in
 * the kernel. Nothing here attaches a probe.
 */
#pragma once

#include "probe/finder.h"

/*
 * Adds to the finder's catalog a site for each function, inlined copy or USDT marker that `spec`
 * names. `spec` belongs to `rule`, whose exclusions apply. The sites have no fields yet.
 */
struct error *probe_find_sites(struct probe_finder *finder, const struct rule *rule,
			       const struct probe_spec *spec);
