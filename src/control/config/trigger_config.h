/*
 * A trigger that outlives sessions, as `weft add-trigger` defines it: a `struct trigger` together
 * with its condition. It keeps the words that it was parsed from, because it is stored as those
 * words.
 */
#pragma once

#include "control/config/session_config.h"
#include "event/type.h"
#include "trigger/trigger.h"

enum condition {
	CONDITION_NONE,	      /* only while parsing */
	CONDITION_EVENT,      /* an event matches a rule */
	CONDITION_USAGE_HIGH, /* a channel's fullest buffer reaches a threshold */
	CONDITION_USAGE_LOW,  /* a channel's fullest buffer falls to a threshold */
	CONDITION_CONSUMED,   /* a session has written a number of bytes */
	CONDITION_ROTATION_STARTS,
	CONDITION_ROTATION_FINISHES,
	CONDITIONS
};

extern const char *const condition_names[CONDITIONS];

struct trigger_config {
	struct trigger base;  /* `base.name` is NULL until the user or the daemon gives one */
	bool is_unnamed;      /* the user gave no name, so any name is a generated one */
	char *directory;      /* the directory that relative paths in `words` start from */
	struct strings words; /* the arguments of `weft add-trigger` */
	enum condition condition;
	/*
	 * The session, and perhaps the channel, that the condition observes. For CONDITION_EVENT,
	 * only `target.domains` is set, to the domains of `rule`.
	 */
	struct trigger_target target;
	struct rule_config rule; /* for CONDITION_EVENT, the rule that an event must match */
	uint64_t threshold_size; /* the threshold in bytes, or UINT64_MAX if not given */
	/* The threshold as a share of a buffer, from 0 to 1, or negative if not given. */
	double threshold_ratio;
};

/*
 * Parses the arguments of `weft add-trigger`, which end with NULL. The caller destroys `trigger`,
 * even after an error.
 */
struct error *trigger_config_parse(struct trigger_config *trigger, const char *directory,
				   char *const *words);
void trigger_config_destroy(struct trigger_config *trigger);

/*
 * Returns whether the notification daemon has to act when the trigger fires. It need not if the
 * trigger only counts events in map channels, because the sessions do that themselves.
 */
bool trigger_config_needs_notifyd(const struct trigger_config *trigger);
/*
 * Adds to `sessions` the name of each session that must know of the trigger, because the session
 * tests the trigger's condition, or has a map channel that the trigger increments.
 */
void trigger_config_find_sessions(const struct trigger_config *trigger, struct strings *sessions);

/*
 * Makes a map channel's key from a template, in which "{event_name}" and "{provider_name}" stand
 * for those of `type`, and "{{" and "}}" for braces. `type` is NULL if there is no event. Returns
 * the key, which the caller frees, or NULL if the template has any other brace.
 */
char *map_key_expand(const char *template, const struct event_type *type);

/* Handles the option --owner-uid, which may name only the calling user. */
struct error *option_owner_uid(void *unused, const char *value);

struct trigger_configs {
	struct trigger_config *items;
	size_t count;
};

void trigger_configs_destroy(struct trigger_configs *triggers);
