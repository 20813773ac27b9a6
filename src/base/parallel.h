/* Runs independent pieces of work on several threads, for work that mostly waits for the kernel. */
#pragma once

#include <stddef.h>

/*
 * Calls `work` once for each index below `count`, and returns when all the calls have finished. It
 * uses up to `threads` threads, counting the caller's own.
 */
void parallel_for(size_t count, size_t threads, void (*work)(void *argument, size_t index),
		  void *argument);
