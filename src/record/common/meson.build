core_sources += files(
  'agent_reports.c', 'cpus.c', 'drain.c', 'drain_workers.c', 'probe_table_file.c', 'probe_types.c',
  'recording.c', 'recovery_manifest.c', 'ring_copy.c', 'ring_cursor.c', 'timebase.c',
)
