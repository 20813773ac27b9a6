core_sources += files(
  'channel.c', 'channel_set.c', 'map_counts.c', 'map_export.c', 'map_rows.c', 'monitor.c',
  'rotation.c', 'session.c', 'snapshot.c',
)
