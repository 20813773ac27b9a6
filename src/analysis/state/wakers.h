/*
 * Works out what woke a thread. A wake-up event is written by whichever task had the CPU, but that
 * task is not the waker if an interrupt had stopped it. Weft records which it was in the field
 * `woken_by`. Other traces show it only through the interrupts' own events, if they have those.
 */
#pragma once

#include "analysis/state/threads.h"

struct waker {
	/* The kind of waker. It is WAKE_UNKNOWN if that may be either `thread` or an interrupt. */
	enum wake_source source;
	/* The waking thread, or NULL if the waker is an interrupt or the CPU was idle. */
	const struct thread *thread;
	const char *interrupt; /* the handler's name or "", valid until the next event */
};

static inline bool waker_is_interrupt(const struct waker *waker)
{
	return waker->source > WAKE_TASK;
}

/* Returns a source's name in the report's JSON, such as "timer", or NULL for WAKE_UNKNOWN. */
const char *wake_source_name(enum wake_source source);

/*
 * Returns what caused a sched_waking or a sched_wakeup, which `writer` wrote on `cpu`. Call it
 * after scheduler_take() has taken the event.
 */
struct waker waker_find(const struct event *event, const struct type_info *info,
			const struct thread *writer, const struct cpu_state *cpu);

/*
 * Describes a waker that is an interrupt, as in "a timer" or "an interrupt (nvme0q1)". The text is
 * safe for a terminal, and the caller frees it.
 */
char *waker_describe_interrupt(const struct waker *waker);
