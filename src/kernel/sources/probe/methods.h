/*
 * Chooses for each probe in a file whether it is patched into the code or left to the kernel, and
 * for the kernel's probes, which instructions get a trap.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Chooses for the sites from `first_site` on that the rules select. A site that neither method can
 * probe gets its `why_untraceable`.
 */
void probe_methods_choose(struct kernel_catalog *catalog, size_t first_site);
