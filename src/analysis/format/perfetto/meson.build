core_sources += files(
  'export.c', 'packets.c', 'scheduler.c',
)
