/* Converts the stacks in a kernel record to the stack contexts of its CTF event. */
#pragma once

#include "bpf/shared_memory.h"
#include "record/state/state_store.h"

/*
 * Writes at `at` the kernel stack and then the user stack of `record`, each only if it is in
 * `kinds`, the set of STACK_KERNEL and STACK_USER that the trace's events have. The user stack is
 * unwound, and all frames are named. If `record` is NULL, the stacks are empty. Returns the end of
 * what it wrote.
 */
char *kernel_stacks_put(char *at, struct state_store *state, unsigned kinds,
			const struct kernel_record *record);
