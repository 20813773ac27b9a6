/*
 * Chooses the kernel probes that share links (kernel/attach/kprobe_multi.h). A probe with links of
 * its own takes the kernel tens of milliseconds to attach and to detach. It still gets them if a
 * shared link would be refused or unsafe, or would show it other values.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Sets `shares_links` and `lacks_ftrace` in the catalog's probes, which are the sites from the
 * index `first_site` on. Call this once they have all been listed.
 */
void shared_links_choose(struct kernel_catalog *catalog, size_t first_site);
