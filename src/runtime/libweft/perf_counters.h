/* Reads the calling thread's perf counters, without keeping a file descriptor open. */
#pragma once

#include "runtime/shm/control_page.h"

/* Returns the counter's value for this thread, or UINT64_MAX if it cannot be read. */
uint64_t perf_counter_read(const struct published_counter *counter);
