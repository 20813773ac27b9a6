core_sources += files(
  'call.c', 'daemon.c', 'messages.c', 'protocol.c',
)
