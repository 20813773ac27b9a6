/* What the parts of the hub share. */
#pragma once

#include "base/map.h"
#include "control/config/recorder_plan.h"
#include "control/config/trigger_config.h"
#include "control/ipc/daemon.h"
#include "control/live/live_server.h"
#include "record/replacement.h"
#include "trigger/dispatcher.h"

struct held_trigger {
	struct trigger_config config;
	uint64_t id;

	size_t pending_action_count;
};

/* A session that notifies of the events of some triggers, until they change. */
struct trigger_recorder {
	struct notifyd *notifyd;
	struct recorder_plan *plan;
	struct replaceable_recorder instance;
	struct triggers triggers;
	uint64_t *ids; /* of those */
	struct dispatcher *dispatcher;
};

/* An action that waits its turn. */
struct pending_action {
	uint64_t trigger;
	uint64_t hit;
	size_t action;
	uint64_t session; /* the hash of its name, or 0 */
	struct text line, json;
	struct call call;
	uint64_t deadline; /* 0 until that is made */
	struct pending_action *next;
};

struct subscriber {
	struct connection *connection;
	bool json;
	struct strings names; /* none for all */
	uint64_t dropped;
};

struct notifyd {
	struct daemon *daemon;
	struct held_trigger *triggers;
	size_t trigger_count;
	uint64_t last_id;
	uint64_t lost; /* events that might have fired one */
	struct trigger_recorder **trigger_recorders;
	size_t trigger_recorder_count;

	struct pending_action *first, *last;
	struct map calls; /* the errands that are under way, by their sessions */
	struct subscriber **subscribers;
	size_t subscriber_count;
	bool has_news; /* for them */

	struct live_server live_server;
	bool has_answered;
};

struct held_trigger *notifyd_find(const struct notifyd *notifyd, uint64_t id);

/* Looks for the events of the triggers that there now are. After a failure, nothing has changed. */
struct error *trigger_recorders_renew(struct notifyd *notifyd);
/* Whether the kernel has what one needs. */
struct error *trigger_recorders_check(const struct trigger_config *trigger);
uint64_t trigger_recorders_work(struct notifyd *notifyd);
void trigger_recorders_destroy(struct notifyd *notifyd);

/* Queues the trigger's actions. */
void action_queue_add(struct notifyd *notifyd, struct held_trigger *trigger, uint64_t time,
		      const struct text *line, const struct text *json);
/* To those who listen for that trigger or, with NULL, to all. */
void action_queue_notify(struct notifyd *notifyd, const char *trigger, const struct text *line,
			 const struct text *json);
uint64_t action_queue_work(struct notifyd *notifyd);
void action_queue_destroy(struct notifyd *notifyd);

void notifyd_list(const struct notifyd *notifyd, struct document *document);
