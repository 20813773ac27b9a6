# The pages come from their text alone, so a cross build has them too. The command cannot be built
# without awk, because src/meson.build makes its --help from the same text.
awk = find_program('awk', required: get_option('tool'))
if not awk.found()
  warning('there is no awk, so the manual pages are left out')
  subdir_done()
endif

pages = [
  'WEFT_EVENT.3', 'libweft.3', 'weft_define.3', 'weft_scope.3', 'weft_trace.3', 'weft_tracef.3',
]
if get_option('tool')
  pages += [
    'weft-add-context.1', 'weft-add-map-channel.1', 'weft-add-trigger.1', 'weft-create.1',
    'weft-disable-event.1', 'weft-disable-rotation.1', 'weft-doctor.1', 'weft-enable-channel.1',
    'weft-enable-event.1', 'weft-events.1', 'weft-export.1', 'weft-filters.7', 'weft-list.1',
    'weft-load.1', 'weft-record.1', 'weft-recover.1', 'weft-regenerate.1', 'weft-report.1',
    'weft-rotate.1', 'weft-run.1', 'weft-save.1', 'weft-selectors.7', 'weft-show-maps.1',
    'weft-snapshot.1', 'weft-start.1', 'weft-stat.1', 'weft-track.1', 'weft-view.1',
    'weft-watch.1', 'weft.1',
  ]
endif

man_parts = []
foreach part : [
  'buffers', 'colour', 'demangle', 'domain', 'fetch', 'home', 'kernel', 'levels', 'library',
  'output', 'pairs', 'policy', 'preload', 'probes', 'reading-end', 'rules', 'rundir', 'scope',
  'session-end', 'session-rules', 'session', 'stacks', 'strict', 'traces', 'tracing-end',
]
  man_parts += files('parts' / part + '.md')
endforeach

read_man = [awk, '-f', files('../tools/read-man.awk')]
command_pages = []
foreach page : pages
  section = page.split('.')[1]
  if section == '1'
    command_pages += files(page + '.md')
  endif
  directory = get_option('mandir') / 'man' + section
  custom_target(page,
    input: page + '.md',
    output: page,
    command: [read_man, '-v', 'version=' + meson.project_version(),
              '-f', files('../tools/make-man.awk'), '@INPUT@'],
    depend_files: man_parts,
    capture: true,
    install: true,
    install_dir: directory,
    install_tag: 'man',
  )
  # The page's first line has its names.
  foreach name : import('fs').read(page + '.md').split(' - ')[0].substring(2).split(', ')
    if name + '.' + section != page
      install_symlink(name + '.' + section, pointing_to: page, install_dir: directory,
        install_tag: 'man')
    endif
  endforeach
endforeach
