command_sources += files(
  'exclusions.c', 'help.c', 'interruption.c', 'list_events.c', 'notifier.c', 'pair_options.c',
  'probe_method.c', 'recorder_setup.c', 'results.c', 'rule_advice.c', 'rule_options.c',
  'run_checks.c', 'summary.c', 'terminal.c', 'trace_input.c',
)
