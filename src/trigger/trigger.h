/* What to do at the events of a rule, and at which of them. */
#pragma once

#include "rule/rule.h"

enum action_kind {
	ACTION_NOTIFY,
	ACTION_EXEC,
	ACTION_SNAPSHOT,
	ACTION_ROTATE,
	ACTION_START,
	ACTION_STOP
};

struct action {
	enum action_kind kind;
	char *program; /* as it was found */
};

struct rate_policy {
	enum { POLICY_EVERY, POLICY_ONCE_AFTER, POLICY_AT_MOST_EVERY } kind;
	uint64_t amount; /* 0 is each event */
};

struct trigger {
	const char *name; /* or NULL, for its selector */
	struct formulas captures;
	struct action *actions;
	size_t action_count;
	uint64_t after;
	struct rate_policy policy;

	uint64_t met; /* events */
	uint64_t next_allowed;
};

/* There is one for each rule, or else one for them all. */
struct triggers {
	struct trigger *items;
	size_t count;
};

void triggers_destroy(struct triggers *triggers);
bool triggers_have_action(const struct triggers *triggers, enum action_kind kind);
/* The contexts that their captures name. */
uint64_t triggers_contexts(const struct triggers *triggers);

struct error *trigger_add_action(struct trigger *trigger, const char *text);
struct error *rate_policy_parse(const char *text, struct rate_policy *ret);

/* Takes each event of its rule. */
bool trigger_fires(struct trigger *trigger, uint64_t time);
