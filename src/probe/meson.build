core_sources += files(
  'coverage_gaps.c', 'fetch_syntax.c', 'fields.c', 'find_functions.c', 'finder.c',
  'print_definition.c', 'usdt_arguments.c',
)
