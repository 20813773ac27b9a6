command_sources += files(
  'exclusions.c', 'help.c', 'list_events.c', 'rule_options.c', 'pair_options.c', 'trace_input.c',
  'results.c', 'rule_advice.c', 'run_checks.c', 'summary.c', 'terminal.c', 'recorder_setup.c',
  'interruption.c', 'notifier.c',
)
