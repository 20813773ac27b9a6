/* A trigger that outlives sessions, as `weft add-trigger` takes it. It is stored as those words. */
#pragma once

#include "control/config/session_config.h"
#include "event/type.h"
#include "trigger/trigger.h"

enum condition {
	CONDITION_NONE,
	CONDITION_EVENT,
	CONDITION_USAGE_HIGH,
	CONDITION_USAGE_LOW,
	CONDITION_CONSUMED,
	CONDITION_ROTATION_STARTS,
	CONDITION_ROTATION_FINISHES,
	CONDITIONS
};

extern const char *const condition_names[CONDITIONS];

struct trigger_config {
	struct trigger base;
	bool is_unnamed; /* by its user */
	char *directory;
	struct strings words; /* but for a name that was made up */
	enum condition condition;
	struct trigger_target target;
	struct rule_config rule;
	uint64_t threshold_size;
	double threshold_ratio; /* or negative */
};

/* It must be destroyed after a failure too. The words end with NULL. */
struct error *trigger_config_parse(struct trigger_config *trigger, const char *directory,
				   char *const *words);
void trigger_config_destroy(struct trigger_config *trigger);

/* Whether it has any other action than one that its events' sources carry out. */
bool trigger_config_needs_notifyd(const struct trigger_config *trigger);
/* Adds those that must know of it: they test its condition, or count for it. */
void trigger_config_find_sessions(const struct trigger_config *trigger, struct strings *sessions);

/* For the caller to free. type may be NULL. */
char *map_key_expand(const char *template, const struct event_type *type);

/* For --owner-uid, which can only be the user's own. */
struct error *option_owner_uid(void *unused, const char *value);

struct trigger_configs {
	struct trigger_config *items;
	size_t count;
};

void trigger_configs_destroy(struct trigger_configs *triggers);
