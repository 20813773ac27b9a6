/*
 * What woke a thread, as weft records it in the last field of sched_waking. Traces store these
 * numbers, so they must never change.
 */
#pragma once

#define WAKE_SOURCE_FIELD "woken_by"

/*
 * Only with WAKE_TASK is the waker the thread that was running when sched_waking fired. In the
 * other known cases the waker is an interrupt, which happened to interrupt that thread.
 */
enum wake_source {
	WAKE_UNKNOWN,
	WAKE_TASK,
	WAKE_TIMER,
	WAKE_DISK,
	WAKE_NETWORK,
	WAKE_INTERRUPT, /* any other hard or soft interrupt */
	WAKE_SOURCE_COUNT
};
