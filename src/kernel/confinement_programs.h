/*
 * The eBPF programs that tell the recorder which tasks in scope lack the uprobes. They set bits in
 * `probe_gaps` of struct globals if calls may have been missed, and raise `probe_requests` and wake
 * the recorder if it has to place uprobes.
 */
#pragma once

#include "kernel/attach/hooks.h"

/* The ways in which a task in scope can have run without the uprobes, as bits. */
enum probe_gap {
	GAP_NOT_INHERITABLE = 1, /* a process began, and uprobes are placed in one at a time */
	GAP_NOT_INHERITED = 2,	 /* a task has no uprobe events after its start or an exec */
	GAP_NOT_ANCHORED = 4,	 /* a task's events ended with another task; see uprobe_events.h */
};

/* Attaches the programs that watch new tasks. All the uprobes must have been linked. */
struct error *confinement_programs_attach(struct hooks *hooks);

/* What the iterator writes for each live thread in scope. */
struct listed_thread {
	/* The address of the task_struct, which unlike the id stays the same through an exec. */
	uint64_t task;
	uint32_t tid; /* the thread's id in weft's PID namespace */
	uint32_t has_events;
};

/* Loads the iterator, and sets `ret` to its descriptor. `hooks->uprobes` must be open. */
struct error *confinement_iterator_load(const struct hooks *hooks, int *ret);
