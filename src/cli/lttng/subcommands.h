/* The commands of background sessions, by their files. */
#pragma once

#include "cli/lttng/invocation.h"

verb_function create_verb, destroy_verb, start_verb, stop_verb, clear_verb, set_session_verb,
	regenerate_verb;
verb_function enable_channel_verb, disable_channel_verb, add_context_verb, reclaim_memory_verb;
verb_function enable_event_verb, disable_event_verb;
verb_function track_verb, untrack_verb;
verb_function snapshot_verb, rotate_verb, enable_rotation_verb, disable_rotation_verb;
verb_function list_verb, status_verb, summary_verb, path_verb;
verb_function add_trigger_verb, list_triggers_verb, remove_trigger_verb, listen_verb, reload_verb;
verb_function add_map_channel_verb, show_maps_verb, export_maps_verb, increment_verb;
verb_function save_verb, load_verb, describe_verb;

/* What weft itself asks of a session. */
#define SESSION_SUMMARY "-summary" /* text|json */
#define SESSION_PATH "-path"
#define SESSION_DESCRIBE "-describe" /* with|without, of the triggers */

/* Starts a session's process. */
struct error *session_launch(struct order *order, struct session_config *config);
/* What would keep that from working, once the sessions that write to these paths have ended. */
struct error *session_rehearse(struct order *order, const struct session_config *config,
			       bool starts, const struct strings *vacated);
/* In the user's process, starts the hub again if it was killed. */
void hub_revive(struct order *order);
/* Takes the name from one whose recorder was killed. */
struct error *dead_session_remove(const char *name);
/* These also tell the sessions that it concerns. The words are the hub's, which gives the name, or
 * none if it had that trigger already. */
struct error *trigger_add(struct order *order, char *const *words, struct text *ret_name);
struct error *trigger_remove(struct order *order, const char *name);
