core_sources += files(
  'foreground.c', 'recorder.c', 'recovery.c', 'replacement.c',
)
