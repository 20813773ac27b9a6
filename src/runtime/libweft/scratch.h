/*
 * Scratch buffers: temporary memory for work that would not fit on a small stack. A buffer that is
 * returned goes to a lock-free pool, so that taking one seldom costs a system call.
 */
#pragma once

#include "runtime/libweft/thread.h"

/*
 * A scratch buffer is larger than any event, so that a message that is too long still overflows the
 * event, and is counted as truncated.
 */
enum { SCRATCH_SIZE = EVENT_BYTES_MAX + 8 };

enum { SCRATCH_POOL_SLOTS = 64 };

/*
 * Returns the slot of the pool at which the calling thread looks first. Threads start at different
 * slots, so that busy ones seldom share a cache line.
 */
static inline unsigned scratch_home_slot(void)
{
	return ((uintptr_t)thread_pointer() * UINT64_C(0x9e3779b97f4a7c15) >> 58) %
	       SCRATCH_POOL_SLOTS;
}

/* Returns a buffer of SCRATCH_SIZE bytes, or NULL if there is no memory. It preserves errno. */
char *scratch_take(void);
/* Gives back a buffer from scratch_take(). It preserves errno. */
void scratch_return(char *scratch);
