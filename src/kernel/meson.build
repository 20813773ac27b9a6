core_sources += files(
  'catalog.c', 'count_reader.c', 'cpu_handover.c', 'tracer.c',
)
