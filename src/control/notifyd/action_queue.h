/*
 * Carries out the actions of the notification daemon's triggers, without ever waiting for a
 * session. A hit is one occasion on which a trigger's condition is met. The actions of one hit run
 * in order, and a session gets one request at a time. So a session that is stalled holds up only
 * the hits that act on it.
 */
#pragma once

#include "base/string_map.h"
#include "control/notifyd/subscribers.h"
#include "control/notifyd/trigger_table.h"

/*
 * The actions that have yet to finish. Set the first three members, which are borrowed, and zero
 * the rest.
 */
struct action_queue {
	struct server *server; /* the daemon's server, which wakes when a session replies */
	struct trigger_table *triggers;
	struct subscribers *subscribers;

	struct pending_action *first, *last;
	/* Maps each session's name to the action whose reply is awaited from it, or to NULL. */
	struct string_map sessions;
};

/*
 * Counts a hit of `trigger` at `time`, and queues the actions that their rate policies let pass.
 * `notification` is what the action `notify` sends, which happens at once unless an earlier action
 * has to finish first.
 */
void action_queue_add(struct action_queue *queue, struct trigger_entry *trigger, uint64_t time,
		      const struct notification *notification);
/* Advances the queued actions. Returns the CLOCK_MONOTONIC time of the next timeout. */
uint64_t action_queue_work(struct action_queue *queue);
void action_queue_destroy(struct action_queue *queue);
