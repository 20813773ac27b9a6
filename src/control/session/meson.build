core_sources += files(
  'channel.c', 'map_export.c', 'map_rows.c', 'maps.c', 'monitor.c', 'rotation.c', 'session.c',
)
