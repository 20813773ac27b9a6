/*
 * Works out what woke a thread. A wake-up is written by whichever task had the CPU, and that task
 * is only a bystander if an interrupt had stopped it. Weft records the difference in the event.
 * Other traces tell it only by the interrupts' own events, if they have those.
 */
#pragma once

#include "analysis/state/threads.h"

struct waker {
	enum wake_source source;     /* with WAKE_UNKNOWN, it is the thread or else an interrupt */
	const struct thread *thread; /* NULL for an interrupt */
	const char *interrupt;	     /* its handler's name, which holds for this event, or "" */
};

static inline bool waker_is_interrupt(const struct waker *waker)
{
	return waker->source > WAKE_TASK;
}

/* "timer", or NULL for WAKE_UNKNOWN. */
const char *wake_source_name(enum wake_source source);

/* Call this when the tasks have taken a sched_waking or a sched_wakeup. */
struct waker waker_find(const struct event *event, const struct type_info *info,
			const struct thread *writer, const struct cpu_state *cpu);

/* Returns "a timer" or "an interrupt (nvme0q1)", safe for a terminal, for the caller to free. */
char *waker_describe_interrupt(const struct waker *waker);
