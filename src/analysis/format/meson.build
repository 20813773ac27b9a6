core_sources += files(
  'csv.c', 'flamegraph.c', 'print.c', 'print_json.c', 'print_value.c', 'syscall_values.c',
)
