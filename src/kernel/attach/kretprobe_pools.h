/*
 * Creates kretprobes with large pools. A kretprobe has a pool with an item for each call in
 * progress, and misses returns when the pool is empty. The pool is tiny unless the probe is defined
 * in tracefs, which is the only interface that takes a size. Such a definition does nothing until
 * it is opened as a perf event, but it lasts until somebody removes it.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Returns how many items to put in the pool of each of `probe_count` kretprobes, or 0 if the
 * kernel's default is at least as large.
 */
unsigned kretprobe_pool_size(size_t probe_count);

/*
 * Defines a kretprobe with a pool of `size` items on the kernel function at the address `function`.
 * Returns the descriptor of its perf event, or -1.
 */
int kretprobe_pool_open(uint64_t function, unsigned size);

/*
 * Removes from tracefs weft's kretprobe definitions that are not in use, including those that a
 * killed recorder left.
 */
void kretprobe_pools_remove_unused(void);
