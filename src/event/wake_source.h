/* What woke a thread, as the last field of sched_waking records it. Traces store these numbers. */
#pragma once

#define WAKE_SOURCE_FIELD "woken_by"

/* Only with WAKE_TASK is the event's writer the waker. An interrupt merely stopped the writer. */
enum wake_source {
	WAKE_UNKNOWN,
	WAKE_TASK,
	WAKE_TIMER,
	WAKE_DISK,
	WAKE_NETWORK,
	WAKE_INTERRUPT, /* any other hard or soft interrupt */
	WAKE_SOURCES
};
