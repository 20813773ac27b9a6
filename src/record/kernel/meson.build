core_sources += files(
  'bpf_source.c', 'ring_reader.c', 'stacks.c', 'transcode.c',
)
