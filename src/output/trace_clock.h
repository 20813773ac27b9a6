/* The clock of every trace: CLOCK_MONOTONIC, as it is outside any time namespace. */
#pragma once

#include <stdint.h>

/* Returns how many nanoseconds this process's CLOCK_MONOTONIC is ahead of the trace clock. */
int64_t trace_clock_offset(void);
/* Returns the time now by the trace clock, in nanoseconds. It reads /proc, so it is not fast. */
uint64_t trace_clock_read(void);
