command_sources += files(
  'event_listing.c', 'exclusions.c', 'help.c', 'list_events.c', 'options.c', 'pair_options.c',
  'read_traces.c', 'results.c', 'rule_advice.c', 'summary.c', 'terminal.c', 'tracing.c',
  'watching.c',
)
