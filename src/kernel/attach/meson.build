core_sources += files(
  'call_table.c', 'context_fetch.c', 'detach_process.c', 'event_site.c', 'extra_contexts.c',
  'hooks.c', 'kprobe_multi.c', 'kretprobe_pools.c', 'links.c', 'registers.c', 'running_kernel.c',
  'scope.c', 'task_fetch.c', 'tracefs.c', 'tracepoint_links.c', 'trial_process.c',
  'uprobe_definitions.c', 'uprobe_events.c', 'uprobe_safety.c',
)
