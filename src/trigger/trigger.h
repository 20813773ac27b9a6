/*
 * Triggers: what to do when a condition is met, and how often to do it. `weft record --on`, `weft
 * watch` and `weft add-trigger` all use these types.
 *
 * The condition is not part of a `struct trigger`. For the first two commands it is a rule of a
 * notifying recorder (dispatcher.h). For `weft add-trigger` it is in a `struct trigger_config`.
 */
#pragma once

#include "rule/rule.h"

/* Decides which hits are acted on. A hit is one occasion on which a condition is met. */
struct rate_policy {
	enum { POLICY_EVERY, POLICY_ONCE_AFTER, POLICY_AT_MOST_EVERY } kind;
	/*
	 * The N of "every:N" or "once-after:N", in hits, or the nanoseconds of "at-most-every:".
	 * With POLICY_EVERY, 0 lets every hit pass.
	 */
	uint64_t amount;

	uint64_t hits;	       /* the hits so far, whether they passed or not */
	uint64_t next_allowed; /* for POLICY_AT_MOST_EVERY, when the next hit may pass */
};

/* Parses "every:N", "once-after:N" or "at-most-every:DURATION". */
struct error *rate_policy_parse(const char *text, struct rate_policy *ret);
/* Counts a hit that happened at `time`, and returns whether the policy lets it be acted on. */
bool rate_policy_passes(struct rate_policy *policy, uint64_t time);

enum action_kind {
	ACTION_NOTIFY,
	ACTION_START,
	ACTION_STOP,
	ACTION_ROTATE,
	ACTION_SNAPSHOT,
	ACTION_INCREMENT, /* adds one to a key of a map channel */
	ACTION_EXEC,	  /* runs a program */
	ACTION_KINDS
};

/* `weft record --do` and `weft add-trigger --action` have different names for the actions. */
enum action_syntax { SYNTAX_RECORD, SYNTAX_ADD_TRIGGER, ACTION_SYNTAXES };

/* Returns the name that users type for an action, or NULL if that command lacks the action. */
const char *action_name(enum action_kind kind, enum action_syntax syntax);

/* The session, and perhaps the channel, that a condition observes or that an action acts on. */
struct trigger_target {
	char *session;
	char *channel;
	unsigned domains; /* a set with the bit 1 << domain for each enum domain */
};

/* Where a session's snapshots are written. */
struct snapshot_output {
	char *name; /* the start of each snapshot directory's name */
	char *path;
	uint64_t max_size; /* the most bytes in one snapshot, or 0 for no limit */
	uint64_t id;	   /* the number that `weft snapshot list-output` shows */
};

struct action {
	enum action_kind kind;
	char *program; /* for ACTION_EXEC, the program's path */

	/* Only `weft add-trigger` sets the rest. `weft record` acts on its own recording. */
	struct trigger_target target;
	/* For ACTION_SNAPSHOT: each member that is set overrides the session's snapshot output. */
	struct snapshot_output snapshot;
	/* For ACTION_INCREMENT, the key, with placeholders that map_key_expand() fills in. */
	char *key;
	struct rate_policy policy; /* applies to the hits that the trigger's policy passes */
	char *policy_text;	   /* `policy` as it was typed, or NULL */
	uint64_t errors;	   /* how often the action has failed */
	char *last_error;
};

/* A trigger owns all that it points to. A zeroed trigger is valid, and does nothing. */
struct trigger {
	/* The trigger's name. If it is NULL, notifications show the rule's selector instead. */
	char *name;
	struct formulas captures; /* the values to report from the event that caused a hit */
	struct action *actions;	  /* carried out in this order */
	size_t action_count;
	/*
	 * The delay of --after, in nanoseconds. It holds back the first action on the recording and
	 * all that follow it or, if no action is on the recording, all the actions.
	 */
	uint64_t after;
	struct rate_policy policy;
};

/* Appends the action that `text` names. For SYNTAX_RECORD, `text` may be "exec:PROGRAM". */
struct error *trigger_add_action(struct trigger *trigger, enum action_syntax syntax,
				 const char *text);
/*
 * Parses `expression`, and appends it to the captures. An error's message names the option
 * --capture.
 */
struct error *trigger_add_capture(struct trigger *trigger, const char *expression);
bool trigger_has_action(const struct trigger *trigger, enum action_kind kind);
void trigger_destroy(struct trigger *trigger);

/* The triggers of a notifying recorder: one for each of its rules, or a single one for them all. */
struct triggers {
	struct trigger *items;
	size_t count;
};

void triggers_destroy(struct triggers *triggers);
bool triggers_have_action(const struct triggers *triggers, enum action_kind kind);
/* Returns the set of contexts that the triggers' captures use, which events must then carry. */
uint64_t triggers_contexts(const struct triggers *triggers);
