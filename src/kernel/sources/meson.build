core_sources += files(
  'block_layer.c', 'samples.c', 'scheduler.c', 'statedump.c', 'tracepoints.c', 'wake_source.c',
)
