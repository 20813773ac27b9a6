/* Lets a test program pin the calling thread to one CPU. */
#pragma once

#include <sched.h>

#include "common.h"

static inline void pin(long cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	check(sched_setaffinity(0, sizeof(set), &set) == 0);
}
