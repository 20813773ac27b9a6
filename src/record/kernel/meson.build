core_sources += files(
  'ring_reader.c', 'snapshot.c', 'stacks.c', 'transcode.c',
)
