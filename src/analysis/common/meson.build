core_sources += files(
  'event_copy.c', 'probed_calls.c', 'type_info.c',
)
