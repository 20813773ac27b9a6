command_sources += files(
  'candidates.c', 'complete.c', 'event_names.c',
)
