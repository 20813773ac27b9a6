core_sources += files(
  'counts.c', 'perf_counts.c', 'print_counts.c',
)
