core_sources += files(
  'coverage_gaps.c', 'fetch_parser.c', 'fetches.c', 'fields.c', 'find_functions.c',
  'find_prototype.c', 'find_sites.c', 'finder.c', 'patch_sites.c', 'print_definition.c',
  'probe_filters.c', 'saved_call.c', 'usdt_arguments.c',
)
