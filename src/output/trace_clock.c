#include "output/trace_clock.h"

#include "base/units.h"
#include "runtime/shm/proc.h"

int64_t trace_clock_offset(void)
{
	struct time_offsets offsets = { 0 };
	proc_time_offsets(&offsets);
	return offsets.monotonic;
}

uint64_t trace_clock_read(void)
{
	int64_t offset = trace_clock_offset();
	return clock_ns(CLOCK_MONOTONIC) - offset;
}
