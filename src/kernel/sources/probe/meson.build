core_sources += files(
  'branches.c', 'fexit.c', 'programs.c',
)
