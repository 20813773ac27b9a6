core_sources += files(
  'output.c', 'part_tracker.c', 'sidecar_writer.c', 'totals.c', 'trace_clock.c', 'trace_writers.c',
)
