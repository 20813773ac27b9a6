core_sources += files(
  'app_threads.c', 'kernel_threads.c', 'state_store.c', 'thread_notes.c', 'thread_search.c',
)
