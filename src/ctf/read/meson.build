core_sources += files(
  'conventions.c', 'decoder.c', 'field_paths.c', 'layout.c', 'layout_read.c', 'merge.c',
  'metadata_file.c', 'nested_fields.c', 'packet_source.c', 'reader.c', 'recordings.c', 'schema.c',
  'trace_collection.c',
)
