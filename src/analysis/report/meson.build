core_sources += files(
  'explain.c', 'html.c', 'json.c', 'latency_histogram.c', 'report.c', 'text.c', 'threads.c',
  'unfinished.c', 'wording.c',
)
