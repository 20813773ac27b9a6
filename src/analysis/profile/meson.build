core_sources += files(
  'heap.c', 'named_stacks.c', 'off_cpu.c', 'profile.c', 'profile_tree.c',
)
