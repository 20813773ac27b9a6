/*
 * A kretprobe has a pool with an item for each call in progress. The pool is tiny unless the probe
 * is defined in tracefs, which is the only interface that takes a size. Such a definition does
 * nothing until it is opened as a perf event, but it lasts until somebody removes it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns the pool size for each of so many kretprobes, or 0 if the kernel's default is as large.
 */
unsigned kretprobe_pool_size(size_t probe_count);

/* Returns a perf event for the returns of a kernel function, or -1 if it cannot be defined. */
int kretprobe_pool_open(uint64_t function, unsigned size);

/* Removes the definitions that are not in use, including those that a killed recorder has left. */
void kretprobe_pools_remove_unused(void);
