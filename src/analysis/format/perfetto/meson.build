core_sources += files(
  'export.c', 'packets.c', 'sched_export.c', 'tracks.c',
)
