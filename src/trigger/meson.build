core_sources += files(
  'dispatcher.c', 'exec_launcher.c', 'name_expiry.c', 'trigger.c',
)
