core_sources += files(
  'csv.c', 'flamegraph.c', 'folded.c', 'print.c', 'print_value.c', 'syscall_values.c',
  'tree_gaps.c', 'tree_gather.c', 'tree_names.c', 'tree_print.c',
)
