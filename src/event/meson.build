core_sources += files(
  'context_options.c', 'level.c', 'loss.c', 'perf_event.c', 'probe_spec.c', 'quoting.c',
  'selector.c', 'tracepoint_names.c', 'type.c',
)
