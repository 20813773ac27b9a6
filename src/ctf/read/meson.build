core_sources += files(
  'conventions.c', 'decoder.c', 'decoder_packets.c', 'feed.c', 'field_paths.c', 'layout.c',
  'merge.c', 'metadata_text.c', 'nested_fields.c', 'reader.c', 'recordings.c', 'schema.c',
  'trace_names.c', 'tsdl.c', 'tsdl_lexer.c',
)
