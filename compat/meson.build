compat_includes = [includes, include_directories('..')]

compat_library = {
  'include_directories': compat_includes,
  'gnu_symbol_visibility': 'hidden',
  'c_args': ['-fno-plt', '-U_FORTIFY_SOURCE'],
  'override_options': ['b_lto=false', 'b_sanitize=none'],
  'install': true,
  'install_dir': compat_dir,
  'install_rpath': '$ORIGIN',
}
# Never unloaded: a module aborts if it cannot close one, and other threads may be inside.
compat_link = ['-Wl,-z,now,-z,relro,-z,nodelete']
helpers = files('../src/runtime/libweft/arena.c', '../src/runtime/libweft/tracef_message.c', '../src/runtime/libweft/scratch.c')

compat_core = shared_library('weft-compat', 'core.c', 'follow.c', 'statedump.c', 'debug_link.c',
  link_whole: library_objects,
  link_args: [compat_link, '-Wl,--version-script=' + meson.current_source_dir() / 'core.map'],
  link_depends: 'core.map',
  kwargs: compat_library,
)

# With whole names, since there must be no liblttng-ust.so for a linker to find.
stand_in = compat_library + {'name_suffix': '1'}
lttng_common = shared_library('lttng-ust-common.so', 'readers.c', 'descriptors.c', helpers[0],
  link_args: compat_link,
  kwargs: stand_in,
)
lttng_tracepoint = shared_library('lttng-ust-tracepoint.so', 'sites.c', helpers[0],
  link_with: lttng_common,
  link_args: compat_link,
  kwargs: stand_in,
)
shared_library('lttng-ust.so', 'providers.c', 'describe.c', 'receiver.c', 'printf.c',
  'watcher.c', 'helper_calls.c', helpers,
  link_with: [compat_core, lttng_tracepoint, lttng_common],
  link_args: [compat_link, '-Wl,--no-as-needed'],
  dependencies: dependency('threads'),
  kwargs: stand_in,
)

foreach name : ['malloc', 'pthread', 'functions']
  shared_library('weft-' + name, 'preload_' + name + '.c', 'preload.c',
    link_with: compat_core,
    link_args: compat_link,
    dependencies: dependency('dl'),
    kwargs: compat_library,
  )
endforeach
