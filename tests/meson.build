foreach name : ['layout', 'match', 'timebase', 'units']
  executable(name, 'unit' / name + '.c',
    include_directories: includes,
    link_with: core,
    dependencies: dependency('cmocka'),
  )
endforeach
