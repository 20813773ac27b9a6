core_sources += files(
  'event_copy.c', 'exit_types.c', 'probed_calls.c', 'type_info.c',
)
