core_sources += files(
  'packets.c',
)
