/*
 * A session's configuration: everything that its user has set, which is what `weft save` stores. It
 * is plain data, and owns all that it points to. control/session/ carries it out.
 */
#pragma once

#include "base/units.h"
#include "control/config/rule_config.h"
#include "trigger/trigger.h"

/* The longest name, in bytes. It leaves room for a prefix or a suffix in a file's name. */
enum { CONFIG_NAME_MAX = 220 };

/* The defaults for a map channel's `max_keys`, and for the monitor timer in microseconds. */
enum { MAP_KEYS_DEFAULT = 4096, MONITOR_TIMER_DEFAULT = 1000000 };

extern const char *const domain_names[DOMAIN_COUNT];

/* A channel's numeric settings. Times are in microseconds, and 0 means the default, or off. */
enum channel_attribute {
	CHANNEL_SUBBUFFER_SIZE,
	CHANNEL_SUBBUFFER_COUNT,
	CHANNEL_SWITCH_TIMER,
	CHANNEL_READ_TIMER,
	CHANNEL_BLOCKING_TIMEOUT, /* UINT64_MAX waits for ever */
	CHANNEL_MONITOR_TIMER,
	CHANNEL_FILE_SIZE,
	CHANNEL_FILE_COUNT,
	CHANNEL_ATTRIBUTES
};

/* The attributes' names in saved sessions and in JSON. */
extern const char *const channel_attribute_names[CHANNEL_ATTRIBUTES];

struct channel_config {
	char *name;
	enum domain domain;
	bool is_disabled;
	/*
	 * The user asked for a full buffer to drop its oldest events. channel_config_overwrites()
	 * says whether it really does.
	 */
	bool overwrites;
	uint64_t attributes[CHANNEL_ATTRIBUTES];
	struct rule_config *rules;
	size_t rule_count;
	struct strings contexts;
};

/*
 * A map channel, which counts how often triggers fire, under keys that they name, instead of
 * recording events.
 */
struct map_config {
	char *name;
	enum domain domain;
	uint64_t max_keys;
	bool is_32_bit; /* the counters wrap at 32 bits, not 64 */
	/*
	 * If several rules give an event the same key, the event counts once for each rule, and not
	 * just once.
	 */
	bool counts_each_match;
	bool is_per_process; /* there are counters for each process, not for each user */
	/* An ended process's counts are dropped, instead of being added to the shared counters. */
	bool drops_dead;
};

static inline const char *map_value_type(const struct map_config *map)
{
	return map->is_32_bit ? "signed-int-32" : "signed-int-64";
}

/*
 * The kinds of id by which a session can be restricted to some processes. The virtual ids, which
 * have a V, are those in the process's own namespace. Applications' events can be restricted only
 * by virtual ids.
 */
enum tracked_id {
	TRACKED_PID,
	TRACKED_VPID,
	TRACKED_UID,
	TRACKED_VUID,
	TRACKED_GID,
	TRACKED_VGID,
	TRACKED_KINDS
};

/* Returns the virtual counterpart of a kind of id. A virtual kind is its own counterpart. */
static inline enum tracked_id tracked_virtual(enum tracked_id kind)
{
	return kind | TRACKED_VPID;
}

/* Returns the kind of id that a domain tracks when a user asks for `kind`. */
static inline enum tracked_id tracked_in_domain(enum tracked_id kind, enum domain domain)
{
	return domain == DOMAIN_KERNEL ? kind : tracked_virtual(kind);
}

/* The name of each kind of id, which is also the name of the context that holds the id. */
extern const char *const tracked_names[TRACKED_KINDS];

/* The ids of one kind that a session records. A zeroed tracker lets every id pass. */
struct id_tracker {
	bool is_restricted; /* only `ids` pass, even if there are none */
	struct number_list ids;
};

/* Parses an id of the given kind. A user or a group may also be given by name. */
struct error *tracked_id_parse(enum tracked_id kind, const char *text, uint32_t *ret);

enum session_mode { MODE_NORMAL, MODE_SNAPSHOT, MODE_LIVE, MODE_NO_OUTPUT, SESSION_MODES };

extern const char *const session_mode_names[SESSION_MODES];

struct session_config {
	char *name;
	enum session_mode mode;
	char *path; /* the trace's directory, or NULL if the session only takes snapshots */
	uint64_t live_timer; /* microseconds between a live session's flushes */
	/* Where live readers connect, as "[HOST:]PORT", or NULL for the default. */
	char *live_address;
	/* Where snapshots are written. `snapshots.name` is NULL if no such place has been set. */
	struct snapshot_output snapshots;
	uint64_t rotation_timer; /* microseconds between rotations, or 0 for no timer */
	uint64_t rotation_size;	 /* the bytes at which a chunk is rotated, or 0 for no limit */
	struct channel_config *channels;
	size_t channel_count;
	struct map_config *maps;
	size_t map_count;
	struct id_tracker trackers[DOMAIN_COUNT][TRACKED_KINDS];
};

/* Makes a deep copy, in which no rule has `is_new` set. */
void session_config_copy(struct session_config *into, const struct session_config *from);
void session_config_destroy(struct session_config *config);
/* Returns an error for the first name that is not allowed, or for settings that conflict. */
struct error *session_config_check(const struct session_config *config);
/*
 * Returns the shortest period, in microseconds, that any channel has for `timer`, or UINT64_MAX if
 * none has one.
 */
uint64_t session_config_shortest_timer(const struct session_config *config,
				       enum channel_attribute timer);

/*
 * Checks that a name is safe in a file's name and on a terminal. `what` says in the error what is
 * being named, such as "session".
 */
struct error *name_check(const char *what, const char *name);

/* Returns the session's channel with this domain and name, or NULL. */
struct channel_config *channel_config_find(const struct session_config *config, enum domain domain,
					   const char *name);
/* Returns the session's map channel with this domain and name, or NULL. */
struct map_config *map_config_find(const struct session_config *config, enum domain domain,
				   const char *name);
/* Adds a channel with the default settings. This may move the other channels. */
struct channel_config *channel_config_add(struct session_config *config, enum domain domain,
					  const char *name);
/*
 * Adds the context `name` to a channel, and fails if the channel's domain has no such context.
 * Adding it again is no error.
 */
struct error *channel_config_add_context(struct channel_config *channel, const char *name);
/*
 * Returns whether a full buffer really drops its oldest events. That is possible only in a session
 * that takes snapshots.
 */
bool channel_config_overwrites(const struct session_config *config,
			       const struct channel_config *channel);
/* Returns a warning if the channel was asked to overwrite but cannot, and otherwise NULL. */
struct error *channel_config_overwrite_warning(const struct session_config *config,
					       const struct channel_config *channel);
/*
 * Returns the size in bytes of the channel's sub-buffers, or LTTng's default if none was set. A
 * sub-buffer is what LTTng calls a part of a ring buffer.
 */
uint64_t channel_config_subbuffer_size(const struct channel_config *channel);
/* Returns the number of the channel's sub-buffers, or LTTng's default if none was set. */
uint64_t channel_config_subbuffer_count(const struct channel_config *channel);

/* The reason for refusing LTTng's options and contexts for Java and Python. */
#define NO_AGENTS "weft has no agents for Java or Python"
