core_sources += files(
  'catalog.c', 'confinement.c', 'confinement_programs.c', 'count_reader.c', 'cpu_handover.c',
  'tracer.c',
)
