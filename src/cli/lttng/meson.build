command_sources += files(
  'channels.c', 'event_rules.c', 'invocation.c', 'list.c', 'list_text.c', 'map_export.c',
  'map_rows.c', 'maps.c', 'rotate_snapshot.c', 'save_load.c', 'sessions.c', 'subcommands.c',
  'trackers.c', 'triggers.c',
)
