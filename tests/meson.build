foreach name : [
  'count_bins',
  'covered_time',
  'digits',
  'document',
  'latency_histogram',
  'layout',
  'match',
  'ring_copy',
  'string_map',
  'time_bound',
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
