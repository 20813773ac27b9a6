core_sources += files(
  'layout_builder.c', 'patch_source.c', 'runtime_files.c', 'table_builder.c',
)
if host_machine.cpu_family() == 'x86_64'
  core_sources += files(
    'agent_image.c', 'borrowed_thread.c', 'live_patch.c', 'stopped_process.c', 'thread_moves.c',
  )
else
  core_sources += files('live_patch_unsupported.c')
endif
