core_sources += files(
  'metadata.c', 'metadata_file.c', 'writer.c',
)
