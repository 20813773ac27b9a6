shared_sources += files(
  'context.c', 'declaration.c', 'name_match.c',
)
