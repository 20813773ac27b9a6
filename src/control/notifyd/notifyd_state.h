/* What the parts of the hub share. */
#pragma once

#include "base/map.h"
#include "control/config/recorder_plan.h"
#include "control/config/trigger_config.h"
#include "control/ipc/daemon.h"
#include "control/live/live_server.h"
#include "trigger/dispatcher.h"

struct held_action {
	struct trigger policy; /* only for its count */
	uint64_t errors;
	char *last_error;
};

struct held_trigger {
	struct trigger_config config;
	uint64_t id;
	uint64_t hits;
	struct held_action *actions;
	size_t errand_count;
};

/* A session that notifies of the events of some triggers, until they change. */
struct lookout {
	struct hub *hub;
	struct plan *plan;
	struct session *session;
	struct triggers triggers;
	uint64_t *ids; /* of those */
	struct reactor *reactor;
	uint64_t retired_at;
};

/* An action that waits its turn. */
struct errand {
	uint64_t trigger;
	uint64_t hit;
	size_t action;
	uint64_t session; /* the hash of its name, or 0 */
	struct text line, json;
	struct call call;
	uint64_t deadline; /* 0 until that is made */
	struct errand *next;
};

struct listener {
	struct connection *connection;
	bool json;
	struct strings names; /* none for all */
	uint64_t dropped;
};

struct hub {
	struct daemon *daemon;
	struct held_trigger *triggers;
	size_t trigger_count;
	uint64_t last_id;
	uint64_t lost; /* events that might have fired one */
	struct lookout **lookouts;
	size_t lookout_count;

	struct errand *first, *last;
	struct map calls; /* the errands that are under way, by their sessions */
	struct listener **listeners;
	size_t listener_count;
	bool has_news; /* for them */

	struct viewers viewers;
	bool has_answered;
};

struct held_trigger *hub_find(const struct hub *hub, uint64_t id);

/* Looks for the events of the triggers that there now are. After a failure, nothing has changed. */
struct error *lookouts_renew(struct hub *hub);
/* Whether the kernel has what one needs. */
struct error *lookouts_check(const struct trigger_config *trigger);
uint64_t lookouts_work(struct hub *hub);
void lookouts_destroy(struct hub *hub);

/* Queues the trigger's actions. */
void errands_add(struct hub *hub, struct held_trigger *trigger, uint64_t time,
		 const struct text *line, const struct text *json);
/* To those who listen for that trigger or, with NULL, to all. */
void errands_notify(struct hub *hub, const char *trigger, const struct text *line,
		    const struct text *json);
uint64_t errands_work(struct hub *hub);
void errands_destroy(struct hub *hub);

void hub_list(const struct hub *hub, struct text *out, bool json);
