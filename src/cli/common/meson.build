command_sources += files(
  'exclusions.c', 'help.c', 'list_events.c', 'options.c', 'pair_options.c', 'read_traces.c',
  'results.c', 'rule_advice.c', 'run_checks.c', 'summary.c', 'terminal.c', 'tracing.c',
  'watching.c',
)
