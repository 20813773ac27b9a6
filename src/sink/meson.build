core_sources += files(
  'directory.c', 'existing_trace.c', 'page_cache_evictor.c', 'retention.c', 'spool.c',
)
