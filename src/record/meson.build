core_sources += files(
  'foreground.c', 'recorder.c', 'recorder_changes.c', 'recorder_snapshot.c', 'recovery.c',
  'rundir_scan.c',
)
