core_sources += files(
  'metadata.c', 'writer.c',
)
