core_sources += files(
  'cgroup.c', 'command.c', 'id_map.c', 'new_tasks.c', 'patchable.c', 'pid_index.c', 'preload_env.c',
  'process.c', 'process_tracker.c',
)
