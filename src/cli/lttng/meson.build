command_sources += files(
  'channels.c', 'current_session.c', 'event_rules.c', 'invocation.c', 'list.c', 'list_text.c',
  'maps.c', 'rotate_snapshot.c', 'save_load.c', 'session_process.c', 'sessions.c', 'subcommands.c',
  'trackers.c', 'triggers.c',
)
