core_sources += files(
  'operands.c', 'printed_names.c', 'query.c', 'thread_attribution.c', 'time_bound.c',
  'trace_filter.c',
)
