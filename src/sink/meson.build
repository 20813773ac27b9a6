core_sources += files(
  'delivery.c', 'direct_write.c', 'directory.c', 'existing_trace.c', 'file_sink.c', 'file_writer.c',
  'memory_sink.c', 'page_cache_evictor.c', 'retention.c', 'sink.c', 'size_limit.c', 'spool.c',
  'trim.c',
)
