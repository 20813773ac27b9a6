fuzzing = get_option('fuzzer')
shared = static_library('fuzz', 'fuzz.c', 'traces.c', fuzzing ? [] : 'replay.c',
  include_directories: includes,
)
foreach name : [
  'commands', 'expressions', 'fetches', 'formats', 'metadata', 'notes', 'rings', 'saved',
  'selectors', 'streams', 'live_server', 'manifests',
]
  executable(name, name + '.c',
    include_directories: includes,
    link_with: [shared, core],
    link_args: ['-Wl,--wrap=proc_namespace', fuzzing ? '-fsanitize=fuzzer' : []],
  )
endforeach
