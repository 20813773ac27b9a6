foreach name : [
  'digits',
  'document',
  'layout',
  'match',
  'ring_copy',
  'string_map',
  'timebase',
  'units',
]
  executable(name, 'unit' / name + '.c',
    include_directories: includes,
    link_with: core,
    dependencies: [dependency('cmocka'), cc.find_library('m')],
  )
endforeach
subdir('fuzz')
