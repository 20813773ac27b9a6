library_sources += files(
  'arena.c', 'attachment.c', 'binding.c', 'contexts.c', 'count.c', 'current_cpu.c',
  'defined_events.c', 'emit.c', 'event_filter.c', 'large_event.c', 'load.c', 'mappings.c',
  'perf_counters.c', 'prepare.c', 'register_type.c', 'ring_writer.c', 'scope.c', 'scratch.c',
  'span.c', 'stack_capture.c', 'startup.c', 'thread.c', 'thread_enter.c', 'tracef.c',
  'tracef_message.c', 'vdso.c',
)
