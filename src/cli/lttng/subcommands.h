/* The commands of background sessions, by their files. */
#pragma once

#include "cli/lttng/invocation.h"

subcommand_function create_subcommand, destroy_subcommand, start_subcommand, stop_subcommand,
	clear_subcommand, set_session_subcommand, regenerate_subcommand;
subcommand_function enable_channel_subcommand, disable_channel_subcommand, add_context_subcommand,
	reclaim_memory_subcommand;
subcommand_function enable_event_subcommand, disable_event_subcommand;
subcommand_function track_subcommand, untrack_subcommand;
subcommand_function snapshot_subcommand, rotate_subcommand, enable_rotation_subcommand,
	disable_rotation_subcommand;
subcommand_function list_subcommand, status_subcommand, summary_subcommand, path_subcommand;
subcommand_function add_trigger_subcommand, list_triggers_subcommand, remove_trigger_subcommand,
	listen_subcommand, reload_subcommand;
subcommand_function add_map_channel_subcommand, show_maps_subcommand, export_maps_subcommand,
	increment_subcommand;
subcommand_function save_subcommand, load_subcommand, describe_subcommand;

/* What weft itself asks of a session. */
#define SESSION_SUMMARY "-summary" /* text|json */
#define SESSION_PATH "-path"
#define SESSION_DESCRIBE "-describe" /* with|without, of the triggers */

/* Starts a session's process. */
struct error *session_launch(struct invocation *invocation, struct session_config *config);
/* What would keep that from working, once the sessions that write to these paths have ended. */
struct error *session_rehearse(struct invocation *invocation, const struct session_config *config,
			       bool starts, const struct strings *vacated);
/* In the user's process, starts the hub again if it was killed. */
void notifyd_revive(struct invocation *invocation);
/* Takes the name from one whose recorder was killed. */
struct error *dead_session_remove(const char *name);
/* These also tell the sessions that it concerns. The words are the hub's, which gives the name, or
 * none if it had that trigger already. */
struct error *trigger_add(struct invocation *invocation, char *const *words, struct text *ret_name);
struct error *trigger_remove(struct invocation *invocation, const char *name);
