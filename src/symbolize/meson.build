core_sources += files(
  'address_spaces.c', 'region_file.c', 'sideband.c', 'symbolizer.c',
)
