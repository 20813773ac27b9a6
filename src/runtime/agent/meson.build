agent_sources = shared_sources + files(
  'calls.c', 'changes.c', 'code_memory.c', 'events.c', 'exec_environment.c', 'fields.c', 'hit.c',
  'libc.c', 'module.c', 'modules.c', 'own_status.c', 'placement.c', 'seccomp_filter.c',
  'sessions.c', 'signal_stack.c', 'start.c', 'stub.c', 'syscall_watch.c', 'threads.c',
  'trampoline.c',
)
foreach name : [
  'arena', 'attachment', 'contexts', 'count', 'current_cpu', 'mappings', 'perf_counters',
  'register_type', 'ring_writer', 'scope', 'scratch', 'stack_capture', 'startup', 'thread',
  'thread_enter', 'thread_table', 'vdso',
]
  agent_sources += files('../libweft' / name + '.c')
endforeach
