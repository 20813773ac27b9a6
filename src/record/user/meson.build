core_sources += files(
  'app_ring.c', 'app_source.c', 'app_types.c', 'buffer_reader.c', 'count_reader.c', 'publish.c',
  'ring_sizes.c', 'rundir.c', 'sigbus_guard.c', 'slot_lease.c', 'transcode.c', 'user_dir.c',
)
