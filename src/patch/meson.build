core_sources += files(
  'code_map.c', 'code_pointers.c', 'code_scan.c', 'fragments.c', 'plan.c', 'plan_cache.c',
  'plan_query.c', 'windows.c',
)
