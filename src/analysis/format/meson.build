core_sources += files(
  'csv.c', 'flamegraph.c', 'folded.c', 'print.c', 'print_value.c', 'syscall_values.c',
)
