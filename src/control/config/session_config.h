/* All that a user has said of a background session: what `weft save` stores. */
#pragma once

#include "base/units.h"
#include "control/config/rule_config.h"
#include "trigger/trigger.h"

/* With a prefix or a suffix, a name must still do for a file. */
enum { CONFIG_NAME_MAX = 220 };

enum { MAP_KEYS_DEFAULT = 4096, MONITOR_TIMER_DEFAULT = 1000000 };

extern const char *const domain_names[DOMAINS];

/* Times are in microseconds. 0 is the default, or off. */
enum channel_attribute {
	CHANNEL_SUBBUFFER_SIZE,
	CHANNEL_SUBBUFFER_COUNT,
	CHANNEL_SWITCH_TIMER,
	CHANNEL_READ_TIMER,
	CHANNEL_BLOCKING_TIMEOUT, /* UINT64_MAX for ever */
	CHANNEL_MONITOR_TIMER,
	CHANNEL_FILE_SIZE,
	CHANNEL_FILE_COUNT,
	CHANNEL_ATTRIBUTES
};

/* In saved sessions and in JSON. */
extern const char *const channel_attribute_names[CHANNEL_ATTRIBUTES];

struct channel_config {
	char *name;
	enum domain domain;
	bool is_disabled;
	bool overwrites;
	uint64_t attributes[CHANNEL_ATTRIBUTES];
	struct rule_config *rules;
	size_t rule_count;
	struct strings contexts;
};

struct map_config {
	char *name;
	enum domain domain;
	uint64_t max_keys;
	bool is_32_bit; /* its values have 32 bits */
	bool counts_each_match;
	bool is_per_process;
	bool drops_dead;
};

static inline const char *map_value_type(const struct map_config *map)
{
	return map->is_32_bit ? "signed-int-32" : "signed-int-64";
}

/* Applications have only the odd ones. */
enum tracked_id {
	TRACKED_PID,
	TRACKED_VPID,
	TRACKED_UID,
	TRACKED_VUID,
	TRACKED_GID,
	TRACKED_VGID,
	TRACKED_KINDS
};

/* The same id as a process's own namespace has it. */
static inline enum tracked_id tracked_virtual(enum tracked_id kind)
{
	return kind | TRACKED_VPID;
}

/* Returns the kind of id that a domain tracks when a user asks for `kind`. */
static inline enum tracked_id tracked_in_domain(enum tracked_id kind, enum domain domain)
{
	return domain == DOMAIN_KERNEL ? kind : tracked_virtual(kind);
}

/* Each is also a context's. */
extern const char *const tracked_names[TRACKED_KINDS];

struct id_tracker {
	bool is_restricted; /* to these ids, from all */
	struct numbers ids;
};

/* A user or a group may be given by name. */
struct error *tracked_id_parse(enum tracked_id kind, const char *text, uint32_t *ret);

enum session_mode { MODE_NORMAL, MODE_SNAPSHOT, MODE_LIVE, MODE_NO_OUTPUT, SESSION_MODES };

extern const char *const session_mode_names[SESSION_MODES];

struct session_config {
	char *name;
	enum session_mode mode;
	char *path; /* NULL if it only takes snapshots */
	uint64_t live_timer;
	char *live_address; /* NULL for the default */
	struct snapshot_output snapshots;
	uint64_t rotation_timer;
	uint64_t rotation_size;
	struct channel_config *channels;
	size_t channel_count;
	struct map_config *maps;
	size_t map_count;
	struct id_tracker trackers[DOMAINS][TRACKED_KINDS];
};

void session_config_copy(struct session_config *into, const struct session_config *from);
void session_config_destroy(struct session_config *config);
/* What does not hold together. */
struct error *session_config_check(const struct session_config *config);

/* what is "session", say. */
struct error *name_check(const char *what, const char *name);

/* NULL if there is none. */
struct channel_config *channel_config_find(const struct session_config *config, enum domain domain,
					   const char *name);
struct map_config *map_config_find(const struct session_config *config, enum domain domain,
				   const char *name);
/* With the defaults. */
struct channel_config *channel_config_add(struct session_config *config, enum domain domain,
					  const char *name);
/* One that it has already is no mistake. */
struct error *channel_config_add_context(struct channel_config *channel, const char *name);
/* Whether it really does, and a warning or NULL for one that was asked to and does not. */
bool channel_config_overwrites(const struct session_config *config,
			       const struct channel_config *channel);
struct error *channel_config_overwrite_warning(const struct session_config *config,
					       const struct channel_config *channel);
/* As LTTng would have them. */
uint64_t channel_config_subbuffer_size(const struct channel_config *channel);
uint64_t channel_config_subbuffer_count(const struct channel_config *channel);

/* The reason for refusing LTTng's options and contexts for Java and Python. */
#define NO_AGENTS "weft has no agents for Java or Python"
