core_sources += files(
  'descriptors.c', 'dir_listing.c', 'document.c', 'error.c', 'escape.c', 'file.c', 'float_text.c',
  'map.c', 'memory.c', 'memory_limit.c', 'nearest_name.c', 'options.c', 'parallel.c', 'path.c',
  'priority.c', 'random.c', 'stderr_queue.c', 'stop_signals.c', 'string_map.c', 'strings.c',
  'text.c', 'units.c', 'utc.c', 'xml.c',
)
