lttng_ust = dependency('lttng-ust')

foreach name : ['load', 'start']
  # Where a loop of three instructions lands can halve its speed, so both tracers get the same.
  alignment = ['-falign-loops=64', '-falign-functions=64']
  executable(name + '-weft', name + '.c',
    c_args: alignment,
    include_directories: public_includes,
    link_with: libweft,
    dependencies: dependency('threads'),
  )
  executable(name + '-lttng', name + '.c',
    c_args: [alignment, '-DPEER_LTTNG'],
    dependencies: [lttng_ust, dependency('threads')],
  )
endforeach

executable('start-plain', 'start.c', c_args: '-DUNINSTRUMENTED')
executable('spawn', 'spawn.c')
executable('calls', 'calls.c', dependencies: dependency('threads'))
executable('empty', 'empty.c', dependencies: dependency('libbpf'))
executable('functions', 'functions.c', c_args: cc.get_supported_arguments('-fno-ipa-icf'))
executable('stacks', 'stacks.c',
  c_args: '-fomit-frame-pointer',
  include_directories: public_includes,
  link_with: libweft,
)
executable('mixed', 'mixed.c',
  include_directories: public_includes,
  link_with: libweft,
  dependencies: dependency('threads'),
)
executable('instrumented', 'instrumented.c', c_args: '-finstrument-functions')
executable('drain', 'drain.c', include_directories: includes, link_with: core)
executable('plan', 'plan.c', include_directories: includes, link_with: core)
