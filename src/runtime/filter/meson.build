shared_sources += files(
  'bind.c', 'extras.c', 'program.c',
)
