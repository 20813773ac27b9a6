core_sources += files(
  'archives.c', 'directories.c', 'output.c', 'parts.c', 'sidecar_files.c', 'size_limit.c',
  'totals.c', 'trace_clock.c',
)
