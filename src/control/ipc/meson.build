core_sources += files(
  'daemon.c', 'endpoint.c', 'protocol.c', 'server.c', 'tcp.c',
)
