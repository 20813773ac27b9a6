includes = [public_includes, include_directories('.')]

# What runs in applications as well as in the recorder. It allocates nothing.
shared_sources = files(
  'event/declaration.c', 'event/match.c', 'expr/bind.c', 'expr/extras.c', 'expr/program.c',
  'shm/buffer.c', 'shm/proc.c', 'shm/rundir.c',
)

library_sources = files(
  'lib/arena.c', 'lib/attachment.c', 'lib/binding.c', 'lib/catalog.c', 'lib/emit.c',
  'lib/gather.c', 'lib/log.c', 'lib/prepare.c', 'lib/scope.c', 'lib/sieve.c', 'lib/span.c', 'lib/startup.c',
  'lib/thread.c', 'lib/vdso.c', 'lib/writer.c',
)

# Prefetching for writing on x86-64; on arm64, atomics that need no helper from the compiler.
processor_flag = host_machine.cpu_family() == 'x86_64' ? '-mprfchw' : '-mno-outline-atomics'

library_objects = static_library('weft-objects', library_sources, shared_sources,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  # Loops must not become calls into libc, which sanitizers and other programs intercept. Without a
  # PLT, no call runs the dynamic linker, which a signal handler could have interrupted.
  c_args: ['-fno-builtin', '-fno-plt', '-U_FORTIFY_SOURCE', processor_flag],
  override_options: ['b_lto=false', 'b_sanitize=none'],
  pic: true,
)

version_script = meson.current_source_dir() / 'lib/libweft.map'
libweft = shared_library('weft',
  link_whole: library_objects,
  # Never unloaded: a span may outlive the plugin that began it.
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,now,-z,relro,-z,nodelete'],
  link_depends: 'lib/libweft.map',
  override_options: ['b_sanitize=none'],
  version: '1.0.0',
  install: true,
)

custom_target('libweft.a',
  input: library_objects.extract_all_objects(recursive: false),
  output: 'libweft.a',
  command: [files('../tools/seal-archive'), '@OUTPUT@', find_program('objcopy'), find_program('ar'),
            '@INPUT@', '--', cc.cmd_array()],
  build_by_default: true,
  install: true,
  install_dir: get_option('libdir'),
)

# Outside the system's own folders, programs must be told where the library is when they run.
run_path = get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}']
import('pkgconfig').generate(libweft,
  description: 'Tracepoints for the Weft tracer',
  libraries: run_path,
  # A plugin that holds its own copy would leave that copy's mappings behind at each unload.
  libraries_private: '-Wl,-z,nodelete',
)

if not get_option('tool')
  subdir_done()
endif

core_dependencies = [dependency('libelf'), dependency('threads')]
core = static_library('weft-core', shared_sources,
  'base/error.c', 'base/escape.c', 'base/file.c', 'base/map.c', 'base/memory.c',
  'base/nearest.c', 'base/random.c', 'base/text.c', 'base/units.c',
  'event/context.c', 'event/level.c', 'event/loss.c',
  'expr/parse.c', 'expr/rule.c', 'expr/typed.c', 'event/selector.c', 'event/type.c',
  'symbols/notes.c',
  'ctf/decoder.c', 'ctf/layout.c', 'ctf/metadata.c', 'ctf/reader.c', 'ctf/schema.c',
  'ctf/spool.c', 'ctf/threads.c', 'ctf/tsdl.c', 'ctf/tsdl_lexer.c', 'ctf/writer.c',
  'session/census.c', 'session/cgroup.c', 'session/command.c', 'session/cpus.c',
  'session/folder.c', 'session/foreground.c', 'session/guard.c', 'session/id_map.c',
  'session/inlet.c', 'session/keeper.c', 'session/output.c', 'session/posting.c',
  'session/process.c', 'session/session.c', 'session/tenant.c', 'session/timebase.c',
  'session/transcode.c', 'session/types.c', 'session/venue.c',
  'analysis/moment.c', 'analysis/print.c', 'analysis/query.c', 'analysis/sifter.c', 'analysis/value.c',
  include_directories: includes,
  dependencies: core_dependencies,
)

executable('weft',
  'cli/advice.c', 'cli/events.c', 'cli/options.c', 'cli/record.c', 'cli/results.c',
  'cli/summary.c', 'cli/terminal.c', 'cli/view.c',
  'cli/main.c',
  include_directories: includes,
  link_with: core,
  install: true,
)
