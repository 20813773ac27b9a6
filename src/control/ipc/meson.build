core_sources += files(
  'codec.c', 'endpoint.c', 'server.c', 'tcp.c',
)
