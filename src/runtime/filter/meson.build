shared_sources += files(
  'bind.c', 'bind_compare.c', 'extras.c', 'program.c',
)
