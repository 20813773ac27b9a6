/* Room that would not fit a small stack. It is kept for the next use, so that few cost a system
 * call. */
#pragma once

#include "runtime/shm/ring.h"

/* More than an event holds, so that a message which is too long is counted as cut. */
enum { SCRATCH_SIZE = EVENT_BYTES_MAX + 8 };

enum { SCRATCH_POOL_SLOTS = 64 };

/* Each thread looks at a place of its own first, so that busy ones seldom share a cache line. */
static inline unsigned scratch_home_slot(void)
{
	return ((uintptr_t)__builtin_thread_pointer() * UINT64_C(0x9e3779b97f4a7c15) >> 58) %
	       SCRATCH_POOL_SLOTS;
}

/* NULL if there is no memory. Both keep errno. */
char *scratch_take(void);
void scratch_return(char *scratch);
