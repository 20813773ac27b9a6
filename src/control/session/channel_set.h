/*
 * The channels of a session, kept in step with the session's configuration and the user's triggers.
 *
 * A change replaces only the channels that it affects, and if it fails they all stay as they were.
 * A channel that has been replaced stays in the set, retired, until no writer can still be using
 * it. In a session that takes snapshots, it also stays for as long as its buffers hold events.
 */
#pragma once

#include "control/ipc/server.h"
#include "control/session/map_counts.h"

/* A session's channels. Set the first four members, which are borrowed, and zero the rest. */
struct channel_set {
	/* The session's server, which wakes when a recorder has work to do. */
	struct server *server;
	warning_handler *warn;
	struct session_config *config;
	struct trigger_configs *triggers;

	struct output *output; /* shared by all channels; NULL until the session first starts */
	bool is_started;
	struct channel **items; /* oldest first, including the retired channels */
	size_t count;
	struct map_counts map_counts;
};

/* Returns the current channel or map channel of this name, or NULL. It is never a retired one. */
struct channel *channel_set_find(const struct channel_set *set, enum domain domain,
				 const char *name, bool is_map);

/*
 * Changes the channels to match `config` and `triggers`. On success, it swaps their contents with
 * those of `set->config` and `set->triggers`. So the caller is left with the old ones. The
 * arguments may be `set->config` and `set->triggers` themselves.
 */
struct error *channel_set_apply(struct channel_set *set, struct session_config *config,
				struct trigger_configs *triggers);

/* Creates the recorders that the channels still lack, paused. `set->output` must be set. */
struct error *channel_set_open(struct channel_set *set);
/* Sets `is_started`, and pauses or unpauses the enabled channels to match. */
void channel_set_run(struct channel_set *set, bool is_started);
/* Drains every event that has happened so far into the output. */
void channel_set_flush(struct channel_set *set);
/*
 * Ends the retired channels that are no longer needed. Returns the CLOCK_MONOTONIC time at which
 * the next one is due to end, or UINT64_MAX.
 */
uint64_t channel_set_drop_retired(struct channel_set *set, uint64_t now);
/* Ends all retired channels, and zeroes the maps and the counts of discarded events. */
void channel_set_clear(struct channel_set *set);
/* Stops and ends every channel, after draining its last events into the output. */
void channel_set_finish(struct channel_set *set);
/* Frees the set and its output. channel_set_finish() must have ended the channels. */
void channel_set_destroy(struct channel_set *set);
