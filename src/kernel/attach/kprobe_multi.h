/*
 * Creates the links that attach one program to the entries, or the returns, of many kernel
 * functions. The kernel patches all those functions in one pass. It takes only the starts of the
 * functions that ftrace can trace, and keeps only one cookie for each.
 */
#pragma once

#include "kernel/attach/links.h"

/* Returns whether the kernel has such links. */
bool kprobe_multi_is_supported(void);

/*
 * Attaches a PROGRAM_MULTI_KPROBE to different functions, which must be all entries or all returns.
 * Returns the link's descriptor, or a negative number with errno set.
 */
int kprobe_multi_link(int program_fd, const struct attach_point *attach_points, size_t count);

/*
 * Returns how many calls the kernel has dropped before they came to the link's program, which
 * program_misses() does not include. Kernels before Linux 6.7 do not say, and this returns 0.
 */
uint64_t kprobe_multi_misses(int link_fd);

/* Returns about how many bytes of kernel memory a link for the returns of so many probes takes. */
uint64_t kprobe_multi_pool_size(size_t probe_count);
