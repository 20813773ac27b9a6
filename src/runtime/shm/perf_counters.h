/* Which of a thread's counters the kernel keeps in any case, so that they need no perf event. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

static inline bool counter_is_accounted(uint64_t type, uint64_t config)
{
	return type == PERF_TYPE_SOFTWARE && config <= PERF_COUNT_SW_PAGE_FAULTS_MAJ &&
	       config != PERF_COUNT_SW_CPU_MIGRATIONS;
}
