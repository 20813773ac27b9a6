core_sources += files(
  'field_class.c', 'trace_class.c',
)
