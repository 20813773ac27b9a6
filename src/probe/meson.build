core_sources += files(
  'coverage_gaps.c', 'fetch_parser.c', 'fetches.c', 'fields.c', 'find_functions.c',
  'find_prototype.c', 'find_sites.c', 'finder.c', 'print_definition.c', 'saved_call.c',
  'usdt_arguments.c',
)
