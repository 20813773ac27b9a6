foreach name : [
  'codec',
  'count_bins',
  'covered_time',
  'digits',
  'document',
  'drain',
  'escape',
  'latency_histogram',
  'layout',
  'map',
  'match',
  'nearest_name',
  'quoting',
  'ring_copy',
  'string_map',
  'time_bound',
  'timebase',
  'units',
  'utc',
]
  executable(name, 'unit' / name + '.c',
    include_directories: includes,
    link_with: core,
    dependencies: [dependency('cmocka'), cc.find_library('m')],
  )
endforeach
subdir('fuzz')
