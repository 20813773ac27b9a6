core_sources += files(
  'covered_time.c', 'pair_filter.c', 'pairs.c', 'recording_state.c', 'scheduler.c', 'threads.c',
  'trace_state.c', 'tree_nesting.c', 'tree_sort.c', 'unfinished_pairs.c', 'wakers.c',
)
