/*
 * Watches for the events that the notification daemon's triggers are waiting for, and hands each
 * one that fires a trigger to the action queue. One recorder serves all the triggers. It is
 * replaced whenever they change, so a few retired recorders, its predecessors, may still be
 * draining beside it.
 */
#pragma once

#include "control/notifyd/action_queue.h"
#include "record/common/recorder_options.h"

/* The current recorder and the retired ones. Set the first two members, and zero the rest. */
struct trigger_recorders {
	/*
	 * The queue for the actions of the triggers that fire. Its trigger table, subscribers and
	 * server are used here too.
	 */
	struct action_queue *queue;
	warning_handler *warn;

	struct trigger_recorder **items; /* oldest first; all but the last are retired */
	size_t count;
	uint64_t lost; /* events that were lost, and might have fired a trigger */
};

/*
 * Checks that the events of a new trigger can be traced on this machine, and warns of kernel
 * patterns that match nothing.
 */
struct error *trigger_recorders_check(const struct trigger_recorders *recorders,
				      const struct trigger_config *trigger);
/*
 * Replaces the current recorder with one for the triggers that are now in the table, unless it
 * already serves exactly those triggers. On failure, the current recorder goes on.
 */
struct error *trigger_recorders_renew(struct trigger_recorders *recorders);
/* Drains the recorders. Returns the CLOCK_MONOTONIC time by which it must be called again. */
uint64_t trigger_recorders_work(struct trigger_recorders *recorders);
void trigger_recorders_destroy(struct trigger_recorders *recorders);
