/*
 * The control API: the requests that a session's process and the notification daemon accept, and
 * their replies. call.h sends a request, and error_code.h lists the ways in which it can fail.
 *
 * A process answers one request at a time. It applies a change to a copy of its configuration, and
 * keeps the copy only if the whole request succeeds. All paths in a request are absolute.
 *
 * To add a request, add its kind here, describe its arguments and its result in messages.c, and
 * handle it in the process that answers it. Any change to a message needs a new PROTOCOL_VERSION.
 */
#pragma once

#include "control/config/config_codec.h"

/*
 * A request "takes" the named member of `struct control_request`, and "returns" its result in the
 * named member of `struct control_reply`.
 */
enum request_kind {
	/* Any process answers this one, to show that it is working. */
	REQUEST_PING,

	/* A session answers these. */
	REQUEST_DESCRIBE, /* returns `session` */
	REQUEST_START,
	REQUEST_STOP,
	/* Returns `path` (the last chunk's, if that was archived). */
	REQUEST_DESTROY,
	REQUEST_CLEAR,
	REQUEST_ROTATE, /* returns `path` */
	REQUEST_RESAMPLE_CLOCK,
	REQUEST_DUMP_STATE,
	/* Takes `channels`; returns `names` (of the newly enabled channels). */
	REQUEST_ENABLE_CHANNELS,
	REQUEST_DISABLE_CHANNELS,    /* takes `channels` */
	REQUEST_ADD_CONTEXTS,	     /* takes `contexts` */
	REQUEST_ENABLE_RULES,	     /* takes `rules`; returns `rules` */
	REQUEST_DISABLE_RULES,	     /* takes `rules`; returns `rules` */
	REQUEST_TRACK,		     /* takes `tracking`; returns `changed_trackers` */
	REQUEST_UNTRACK,	     /* takes `tracking`; returns `changed_trackers` */
	REQUEST_SNAPSHOT,	     /* takes `snapshot`; returns `path` */
	REQUEST_ADD_SNAPSHOT_OUTPUT, /* takes `snapshot`; returns `output` */
	/* Takes `snapshot`, whose `name` may be an id; returns `output`. */
	REQUEST_REMOVE_SNAPSHOT_OUTPUT,
	REQUEST_GET_SNAPSHOT_OUTPUT, /* returns `output` */
	REQUEST_ENABLE_SCHEDULES,    /* takes `schedules` */
	REQUEST_DISABLE_SCHEDULES,   /* takes `schedules` */
	/* Takes `map`, whose name may be left to the session; returns `name`. */
	REQUEST_ADD_MAP,
	REQUEST_READ_MAPS, /* returns `maps` */
	REQUEST_INCREMENT, /* takes `increment` */
	REQUEST_RELOAD_TRIGGERS,

	/* The notification daemon answers these. */
	/* Takes `trigger`; returns `name` (NULL if `is_restored` and it exists). */
	REQUEST_ADD_TRIGGER,
	REQUEST_REMOVE_TRIGGER, /* takes `name` */
	REQUEST_LIST_TRIGGERS,	/* returns `triggers` */
	/* Takes `subscription`; a line for each notification follows the reply. */
	REQUEST_SUBSCRIBE,
	REQUEST_REPORT_CONDITION,   /* takes `report` */
	REQUEST_SERVE_LIVE,	    /* takes `live` */
	REQUEST_CHECK_LIVE_ADDRESS, /* takes `address` */
	REQUEST_KINDS
};

/* Names some channels. The members after `names` apply to channels that have to be created. */
struct channels_request {
	enum domain domain;
	struct strings names;
	uint64_t attributes[CHANNEL_ATTRIBUTES];
	/* If neither is set, the session's mode decides what a full buffer does. */
	bool discards, overwrites;
	bool is_per_process; /* not supported, so the session warns that it is ignored */
};

/* Names the contexts that the events of one channel, or of all, are to carry. */
struct contexts_request {
	enum domain domain;
	char *channel; /* NULL for every channel of the domain */
	struct strings names;
};

/* Holds the rules to enable, or names the rules to disable. */
struct rules_request {
	char *channel; /* NULL for the default channel */
	/*
	 * The domains of the rules, with a DOMAIN_BIT() for each. With 0, a selector applies to
	 * every domain in which it can select events.
	 */
	unsigned domains;
	/* The rules. For disabling, only each rule's `name` is compared. */
	struct rule_config *items;
	size_t count;
	bool all; /* disables every rule, whatever its name */
	/*
	 * Limits disabling to some types of rule, with a bit for each enum rule_type. 0 means any
	 * type.
	 */
	unsigned types;
};

/*
 * Lists the process, user or group ids that are to be added to a session's trackers, or taken out
 * of them. A tracker holds the ids of one kind whose events the session records.
 */
struct tracking_request {
	enum domain domain;
	unsigned kinds; /* a bit for each `enum tracked_id` whose tracker is to change */
	/*
	 * The ids for each of `kinds`, as numbers or as users' or groups' names. An empty list
	 * means all ids.
	 */
	struct strings ids[TRACKED_KINDS];
};

/* Holds the settings that override those of the session's snapshot output. */
struct snapshot_request {
	struct snapshot_output output; /* a NULL `name` or `path` overrides nothing */
	bool has_max_size;
};

enum schedule_kind { SCHEDULE_TIMER, SCHEDULE_SIZE, SCHEDULE_KINDS };

/* Says which of a session's rotation schedules are to be enabled or disabled. */
struct schedules_request {
	bool is_given[SCHEDULE_KINDS];
	uint64_t amounts[SCHEDULE_KINDS]; /* microseconds for the timer, and bytes for the size */
};

/* Adds one to `key` in the map channel `map`, which is in the applications' domain. */
struct increment_request {
	char *map;
	char *key;
};

struct trigger_request {
	/*
	 * Only the trigger's name, `directory` and `words` are sent. The daemon parses the words
	 * itself, so the trigger that it runs is the one that it stores.
	 */
	struct trigger_config config;
	/* The trigger comes from a saved session, so it is no error if an equal one exists. */
	bool is_restored;
};

struct subscription_request {
	struct strings triggers; /* the names of the triggers to hear from; empty for all */
	bool json;
};

/* A session sends this when a trigger's condition about that session becomes true. */
struct condition_report {
	char *trigger;
	char *session;
	/*
	 * The bytes written, or the bytes in use in the fullest buffer, as the condition measures.
	 * For a rotation, it is the chunk's number.
	 */
	uint64_t amount;
	char *path; /* when a rotation finishes, the archived chunk; otherwise NULL */
};

/* Asks the notification daemon to serve a live session's trace to readers. */
struct live_offer {
	char *session;
	char *path;	 /* the trace's directory */
	uint32_t period; /* the live timer: microseconds between the session's flushes */
	char *address;	 /* where to listen for readers, as "[HOST:]PORT" */
};

/*
 * One request to a session or to the daemon. Sending it neither changes nor frees what it points
 * to.
 */
struct control_request {
	enum request_kind kind;
	/*
	 * Set this if no user will see the reply's warnings. The process then keeps the warnings
	 * that it has collected for a later reply.
	 */
	bool is_unattended;
	union {
		struct channels_request channels;
		struct contexts_request contexts;
		struct rules_request rules;
		struct tracking_request tracking;
		struct snapshot_request snapshot;
		struct schedules_request schedules;
		struct map_config map;
		struct increment_request increment;
		struct trigger_request trigger;
		struct subscription_request subscription;
		struct condition_report report;
		struct live_offer live;
		char *name;
		char *address;
	};
};

/* A session's configuration and state. Counts run from when the session was last cleared. */
struct session_info {
	struct session_config config;
	bool is_started;
	uint32_t pid; /* the id of the session's process */
	uint64_t events;
	uint64_t lost;
	/* For each of `config.channels`, how many events were dropped because a buffer was full. */
	uint64_t *discarded;
	size_t discarded_count;
};

/* A rule that a request has enabled or disabled, as the channel holds it. */
struct changed_rule {
	enum domain domain;
	struct rule_config config;
};

struct changed_rules {
	struct changed_rule *items;
	size_t count;
};

/* Whose events a map's counter counts. OWNER_SHARED is for counts that have no other owner. */
enum owner_kind { OWNER_KERNEL, OWNER_USER, OWNER_PROCESS, OWNER_SHARED, OWNER_KINDS };

/* One counter of a map channel. */
struct map_value {
	size_t map_index; /* the map channel's index in `config.maps` of struct map_values */
	enum owner_kind kind;
	uint32_t owner; /* a user's or a process's id, as `kind` says; otherwise 0 */
	uint32_t cpu;
	char *key;
	uint64_t count;
};

/* The counters of all of a session's map channels, in no order. */
struct map_values {
	struct session_config config;
	struct map_value *items;
	size_t count;
	uint64_t lost; /* events that could not be counted */
};

struct trigger_list {
	struct trigger_configs configs;
	uint64_t lost; /* events that were lost, and might have fired one of the triggers */
};

/* A reply owns all that it points to. A zeroed reply may be destroyed. */
struct control_reply {
	enum request_kind kind;
	/* Warnings for the user. A failed request may have some too. */
	struct strings warnings;
	union {
		struct session_info session;
		struct changed_rules rules;
		/* The bits of the request's `kinds` whose trackers changed. */
		unsigned changed_trackers;
		struct snapshot_output output;
		struct map_values maps;
		struct trigger_list triggers;
		struct strings names;
		char *name;
		char *path;
	};
};

/* Makes an empty reply for a request of this kind. */
void control_reply_init(struct control_reply *reply, enum request_kind kind);
/* Adds a warning's message to the reply, and destroys `warning`. */
void control_reply_warn(struct control_reply *reply, struct error *warning);
void control_reply_destroy(struct control_reply *reply);

/* Encodes, decodes or frees a request, as the codec's mode says. Free only a decoded request. */
void control_request_codec(struct codec *codec, struct control_request *request);
/*
 * Encodes or decodes a reply together with its error `*err`, which is NULL on success. Before
 * decoding, set `*err` to NULL, and set `reply->kind`, which is not sent.
 */
void control_reply_codec(struct codec *codec, struct control_reply *reply, struct error **err);
