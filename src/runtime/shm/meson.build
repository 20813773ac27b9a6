shared_sources += files(
  'buffer.c', 'proc.c', 'rundir_files.c',
)
