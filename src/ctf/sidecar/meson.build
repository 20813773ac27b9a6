core_sources += files(
  'code_names.c', 'pauses.c', 'thread_names.c',
)
