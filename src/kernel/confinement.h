/*
 * Keeps a tracer's uprobes in the processes of a COMMAND or of -p, so that no other process traps.
 *
 * Each thread in scope is given events that its descendants inherit (attach/uprobe_events.h). If
 * that is not possible, the uprobes are placed in one process at a time, shortly after it begins.
 * Whenever a task may have run without the uprobes, confinement_take_gap() says so.
 */
#pragma once

#include "kernel/attach/hooks.h"

/* A zeroed struct confines nothing, and may be passed to all the functions. */
struct confinement {
	struct hooks *hooks;
	int iterator_fd;	/* lists the threads in scope, if they get events, or is -1 */
	uint64_t requests;	/* the programs' count of requests at the last update */
	uint64_t reported_gaps; /* the bits of the gaps that have been reported */
	struct map anchors;	/* maps each anchored task to a struct number_list of descriptors */
	struct map probed;	/* the ids of the processes in which uprobes have been placed */
};

/*
 * Places the uprobes of `hooks`, which must all have been attached, in the threads that are in
 * scope now. It does nothing if there are no uprobes, or if they are in all processes.
 */
struct error *confinement_init(struct confinement *confinement, struct hooks *hooks);
void confinement_destroy(struct confinement *confinement);

/*
 * Places the uprobes in all the tasks in scope that lack them, and forgets the gaps so far. Call
 * this just before tracing begins.
 */
struct error *confinement_begin(struct confinement *confinement);
/* Places the uprobes in the tasks that have come to need them. This is cheap if there are none. */
struct error *confinement_update(struct confinement *confinement);

/* Returns a warning for a kind of gap that has occurred and is not yet reported, or NULL. */
struct error *confinement_take_gap(struct confinement *confinement);
