core_sources += files(
  'app_threads.c', 'thread_search.c',
)
