core_sources += files(
  'live_server.c', 'metadata_tail.c', 'trace_tail.c',
)
