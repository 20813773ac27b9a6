core_sources += files(
  'delivery.c', 'directory.c', 'existing_trace.c', 'file_sink.c', 'memory_sink.c',
  'page_cache_evictor.c', 'retention.c', 'sink.c', 'size_limit.c', 'spool.c', 'trim.c',
)
