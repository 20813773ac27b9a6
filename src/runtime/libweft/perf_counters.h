/* The calling thread's perf counters, read without keeping a descriptor. */
#pragma once

#include "runtime/shm/control_page.h"

/* All ones if it cannot be had. */
uint64_t perf_counter_read(const struct published_counter *counter);
