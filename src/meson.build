includes = [public_includes, include_directories('.')]

# Each directory adds its files to one of these lists.
shared_sources = []  # for both libweft and the command
library_sources = []
core_sources = []  # for the command, the unit tests and the fuzz targets
command_sources = []
foreach directory : [
  'analysis/common', 'analysis/format', 'analysis/format/perfetto', 'analysis/profile',
  'analysis/query', 'analysis/report', 'analysis/state', 'base', 'binary', 'bpf', 'cli',
  'cli/common', 'cli/complete', 'cli/lttng', 'control/api', 'control/client', 'control/config',
  'control/ipc', 'control/live', 'control/notifyd', 'control/session', 'count', 'ctf/common',
  'ctf/read', 'ctf/read/classes', 'ctf/read/tsdl', 'ctf/sidecar', 'ctf/write', 'event', 'kernel',
  'kernel/attach', 'kernel/sources', 'kernel/sources/probe', 'kernel/sources/syscall', 'output',
  'patch', 'probe', 'record', 'record/common', 'record/kernel', 'record/patch', 'record/state',
  'record/user', 'rule', 'runtime/event', 'runtime/filter', 'runtime/libweft', 'runtime/shm',
  'runtime/agent', 'sink', 'symbolize', 'target', 'trigger',
]
  subdir(directory)
endforeach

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

library_version = '1.0.0'
version_script = meson.current_source_dir() / 'runtime/libweft/libweft.map'
libweft = shared_library('weft',
  link_whole: library_objects,
  # Never unloaded: a span may outlive the plugin that began it.
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,-z,now,-z,relro,-z,nodelete'],
  link_depends: 'runtime/libweft/libweft.map',
  override_options: ['b_sanitize=none'],
  version: library_version,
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

# Outside the system's own directories, programs must be told where the library is when they run.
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

core_dependencies = [
  dependency('capstone', include_type: 'system'), dependency('libbpf', version: '>= 1.0'),
  dependency('expat'), dependency('libdw'), dependency('libelf'), dependency('threads'), dependency('zlib'),
  cc.find_library('iberty'), cc.find_library('m'),
]

syscall_tables = []
foreach table, header : (host_machine.cpu_family() == 'x86_64' ?
    {'native': 'asm/unistd_64.h', 'compat': 'asm/unistd_32.h'} : {'native': 'asm/unistd.h'})
  syscall_tables += custom_target(
    output: 'syscalls-' + table + '.inc',
    command: [files('../tools/list-syscalls'), header, cc.cmd_array()],
    capture: true,
  )
endforeach
embedded = []
foreach path : ['analysis/format/flamegraph.js', 'analysis/report/report.css']
  embedded += custom_target(
    input: path,
    output: '@PLAINNAME@.inc',
    command: [files('../tools/embed'), '@INPUT@'],
    capture: true,
  )
endforeach
core = static_library('weft-core', core_sources, shared_sources, embedded, syscall_tables,
  c_args: '-DWEFT_COMPAT_FROM_BINDIR="@0@"'.format(compat_from_bindir),
  include_directories: includes,
  dependencies: core_dependencies,
)

help_tables = custom_target(
  input: command_pages,
  output: 'help.inc',
  command: [read_man, '-f', files('../tools/make-help.awk'), '@INPUT@'],
  depend_files: man_parts,
  capture: true,
)
executable('weft', command_sources, help_tables,
  include_directories: includes,
  link_with: core,
  install: true,
)
