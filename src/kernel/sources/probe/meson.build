core_sources += files(
  'branches.c', 'call_blocks.c', 'entry_addresses.c', 'fexit.c', 'methods.c', 'programs.c',
  'shared_links.c', 'source.c',
)
