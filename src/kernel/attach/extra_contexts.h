/* Prepares the contexts that need more than a fetch from the task: stacks and perf counters. */
#pragma once

#include "kernel/attach/hooks.h"

/*
 * Opens the perf counters of `extras` on each traced CPU, and finds what capturing stacks needs.
 * The results go into `hooks->config`, so call this before generating any program.
 */
struct error *extra_contexts_prepare(struct hooks *hooks, const struct extra_contexts *extras);

/*
 * Returns an error if the kernel cannot walk its own stacks. Otherwise sets `ret_depth` to the most
 * frames that it walks.
 */
struct error *kernel_check_stacks(unsigned *ret_depth);
