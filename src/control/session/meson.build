core_sources += files(
  'channel.c', 'channel_set.c', 'config_requests.c', 'map_counts.c', 'monitor.c', 'process.c',
  'requests.c', 'rotation.c', 'session.c', 'snapshot.c',
)
