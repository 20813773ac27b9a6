core_sources += files(
  'metadata.c', 'trim.c', 'writer.c',
)
