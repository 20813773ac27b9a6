/* The subcommands that imitate lttng's, which control background sessions and their triggers. */
#pragma once

#include "cli/lttng/invocation.h"

/* The listed subcommands come first, in the order of `weft --help`. A NULL name ends the table. */
extern const struct subcommand subcommands[];

/* sessions.c */
subcommand_function create_subcommand, destroy_subcommand, start_subcommand, stop_subcommand,
	clear_subcommand, set_session_subcommand, regenerate_subcommand;
/* channels.c */
subcommand_function enable_channel_subcommand, disable_channel_subcommand, add_context_subcommand,
	reclaim_memory_subcommand;
/* event_rules.c */
subcommand_function enable_event_subcommand, disable_event_subcommand;
/* trackers.c */
subcommand_function track_subcommand, untrack_subcommand;
/* rotate_snapshot.c */
subcommand_function snapshot_subcommand, rotate_subcommand, enable_rotation_subcommand,
	disable_rotation_subcommand;
/* list.c */
subcommand_function list_subcommand, status_subcommand;
/* triggers.c */
subcommand_function add_trigger_subcommand, list_triggers_subcommand, remove_trigger_subcommand,
	listen_subcommand;
/* maps.c */
subcommand_function add_map_channel_subcommand, show_maps_subcommand, export_maps_subcommand;
/* save_load.c */
subcommand_function save_subcommand, load_subcommand;
