libdir = get_option('prefix') / get_option('libdir')
values = {
  'version': meson.project_version(),
  'library_version': library_version,
  'soversion': library_version.split('.')[0],
  'pointer_size': cc.sizeof('void *'),
  'include_from_libdir': run_command('realpath', '-sm', '--relative-to', libdir,
    get_option('prefix') / get_option('includedir'), check: true).stdout().strip(),
}
foreach name : ['WeftConfig.cmake', 'WeftConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, configuration: values, format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake/Weft')
endforeach
