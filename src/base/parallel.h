/* Spreads work that waits for the kernel over threads. */
#pragma once

#include <stddef.h>

/* Calls work once for each index, on up to so many threads, the caller's among them. */
void parallel_for(size_t count, size_t threads, void (*work)(void *argument, size_t index),
		  void *argument);
