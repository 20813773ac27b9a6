/* Prepares a session's programs for stacks and perf counters. */
#pragma once

#include "kernel/attach/hooks.h"

struct error *extra_contexts_prepare(struct hooks *hooks, const struct extra_contexts *extras);

/* If the kernel cannot walk its own stacks, why. Otherwise it gives how deep it goes. */
struct error *kernel_check_stacks(unsigned *ret_depth);
