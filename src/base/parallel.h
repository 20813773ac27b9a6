/* Shares work among several threads. */
#pragma once

#include <stddef.h>

/*
 * Calls `work` once for each index below `count`, and returns when all the calls have finished. It
 * uses up to `threads` threads, counting the caller's own. It is for work that mostly waits for the
 * kernel.
 */
void parallel_for(size_t count, size_t threads, void (*work)(void *argument, size_t index),
		  void *argument);

/*
 * Returns how many threads may share one kind of work that keeps a CPU busy. That is a quarter of
 * the CPUs that this thread may run on, but at least two if it has two.
 */
unsigned parallel_thread_limit(void);
