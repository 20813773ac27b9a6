core_sources += files(
  'codec.c', 'daemon.c', 'endpoint.c', 'protocol.c', 'server.c', 'tcp.c',
)
