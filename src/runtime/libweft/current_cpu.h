/* Finds the CPU on which the calling thread runs. The thread may move at any moment afterwards. */
#pragma once

#include <errno.h>
#include <sched.h>

#include "runtime/libweft/rseq.h"

/* Returns the CPU's number, or 0 if sched_getcpu() fails. It preserves errno. */
uint32_t current_cpu(void);

/* The body of current_cpu(), for the ring writer, which needs the CPU several times per event. */
static inline uint32_t current_cpu_inline(void)
{
	if (rseq_available())
		return rseq_area()->cpu_id;
	int saved = errno;
	int cpu = sched_getcpu();
	errno = saved;
	return cpu < 0 ? 0 : cpu;
}
