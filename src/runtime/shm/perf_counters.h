/* What applications and recorders must agree on about the perf counters that events carry. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Returns whether the kernel keeps this counter for every thread in any case, so that a thread can
 * read it without opening a perf event.
 */
static inline bool perf_counter_is_accounted(uint64_t type, uint64_t config)
{
	return type == PERF_TYPE_SOFTWARE && config <= PERF_COUNT_SW_PAGE_FAULTS_MAJ &&
	       config != PERF_COUNT_SW_CPU_MIGRATIONS;
}
