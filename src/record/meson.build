core_sources += files(
  'drain_cycle.c', 'foreground.c', 'recorder.c', 'recovery.c', 'replacement.c',
)
