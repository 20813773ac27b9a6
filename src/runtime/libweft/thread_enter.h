/*
 * Makes the calling thread ready to write events: fills its cache (thread.h), and gives its name to
 * every recorder that the process has joined.
 */
#pragma once

#include "runtime/libweft/thread.h"

/* The slow path of thread_enter(). It preserves errno. */
void thread_refresh(void);

/*
 * Call this before reading `this_thread` or the clock. It costs one comparison, except at the
 * thread's first event, after a fork, and after the process has joined a recorder.
 */
static always_inline void thread_enter(void)
{
	if (unlikely(!thread_is_current()))
		thread_refresh();
}
