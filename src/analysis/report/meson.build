core_sources += files(
  'explain.c', 'gather.c', 'html.c', 'json.c', 'latency_histogram.c', 'model.c', 'notes.c',
  'slowest.c', 'text.c', 'thread_rows.c', 'unfinished.c', 'wording.c',
)
