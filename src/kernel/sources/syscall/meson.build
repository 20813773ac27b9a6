core_sources += files(
  'arguments.c', 'call_blocks.c', 'compat32.c', 'exec.c', 'programs.c', 'saved_fields.c',
  'syscalls.c',
)
