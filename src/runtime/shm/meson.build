shared_sources += files(
  'buffer.c', 'code_writes.c', 'proc.c', 'rundir_files.c',
)
