project('weft', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'libdir=lib'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  language: 'c',
)
public_includes = include_directories('include')

install_headers('include/weft.h')
# Private, so that the compatibility libraries never displace LTTng's own. weft finds them relative
# to its own path, so an installation can be moved.
compat_dir = get_option('prefix') / get_option('libdir') / 'weft'
compat_from_bindir = run_command('realpath', '-sm', compat_dir,
  '--relative-to', get_option('prefix') / get_option('bindir'), check: true).stdout().strip()
subdir('man')
subdir('src')
subdir('cmake')

if get_option('tool')
  subdir('compat')
  subdir('completion')
  subdir('examples')
  if get_option('tests')
    subdir('tests')
  endif
  if get_option('benchmarks')
    subdir('bench')
  endif
endif
