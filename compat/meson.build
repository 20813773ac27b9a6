# The libraries that take the place of LTTng-UST's, and those of --preload.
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
# The libraries are never unloaded, because other threads may be running their code. An LTTng module
# calls dlclose() on them as it ends, and aborts if that fails.
compat_link = ['-Wl,-z,now,-z,relro,-z,nodelete']
# libweft-compat.so does not export these parts of libweft, so the other libraries have copies.
libweft_dir = '../src/runtime/libweft'
arena = files(libweft_dir / 'arena.c')
tracef_message = files(libweft_dir / 'tracef_message.c')
scratch = files(libweft_dir / 'scratch.c')

compat_core = shared_library('weft-compat',
  'libweft_exports.c', 'watcher_loop.c', 'statedump.c', 'debug_link.c',
  link_whole: library_objects,
  link_args: [compat_link,
              '-Wl,--version-script=' + meson.current_source_dir() / 'libweft_exports.map'],
  link_depends: 'libweft_exports.map',
  kwargs: compat_library,
)

# These have their version in the name, so that Meson makes no liblttng-ust.so for a linker to find.
lttng_library = compat_library + {'name_suffix': '1'}
lttng_common = shared_library('lttng-ust-common.so',
  'rcu.c', 'ust_common_stubs.c', arena,
  link_args: compat_link,
  kwargs: lttng_library,
)
lttng_tracepoint = shared_library('lttng-ust-tracepoint.so', 'tracepoints.c', arena,
  link_with: lttng_common,
  link_args: compat_link,
  kwargs: lttng_library,
)
shared_library('lttng-ust.so',
  'providers.c', 'event_translation.c', 'probe_receiver.c', 'ust_tracef.c',
  'watcher_thread.c', 'ust_helper_api.c', arena, tracef_message, scratch,
  link_with: [compat_core, lttng_tracepoint, lttng_common],
  link_args: [compat_link, '-Wl,--no-as-needed'],
  dependencies: dependency('threads'),
  kwargs: lttng_library,
)

# The libraries of --preload.
foreach name : ['malloc', 'pthread', 'functions']
  shared_library('weft-' + name, 'preload_' + name + '.c', 'preload_dlclose.c',
    link_with: compat_core,
    link_args: compat_link,
    dependencies: dependency('dl'),
    kwargs: compat_library,
  )
endforeach

# The agent that patches code in traced programs: one more build of libweft, which has no libc. It
# must use no registers that its stub does not save, and no thread-local storage.
if host_machine.cpu_family() == 'x86_64'
  shared_library('weft-agent', agent_sources,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    c_args: ['-DWEFT_AGENT', '-U_FORTIFY_SOURCE', '-ffreestanding', '-fno-stack-protector',
             '-fno-plt', '-march=x86-64', '-mno-avx', '-mprfchw', '-ffunction-sections',
             '-fdata-sections', '-O2'] +
            cc.get_supported_arguments('-fno-tree-loop-distribute-patterns'),
    link_args: ['-nostdlib', '-static-libgcc', '-lgcc', '-Wl,--gc-sections,-e,agent_entry',
                '-Wl,-z,initfirst,-z,now,-z,nodelete,-z,noexecstack',
                '-Wl,--version-script=' + meson.current_source_dir() / 'agent.map'],
    link_depends: 'agent.map',
    override_options: ['b_lto=false', 'b_sanitize=none', 'b_coverage=false'],
    install: true,
    install_dir: compat_dir,
  )
endif
