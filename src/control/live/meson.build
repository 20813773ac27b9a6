core_sources += files(
  'live_server.c', 'trace_tail.c',
)
