core_sources += files(
  'cpus.c', 'drain.c', 'drain_workers.c', 'recording.c', 'recovery_manifest.c', 'ring_copy.c',
  'ring_cursor.c', 'timebase.c',
)
