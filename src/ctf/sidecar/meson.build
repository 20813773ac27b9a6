core_sources += files(
  'account.c', 'code_names.c', 'pauses.c', 'thread_names.c',
)
