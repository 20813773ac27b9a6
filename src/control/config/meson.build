core_sources += files(
  'config_codec.c', 'paths.c', 'recorder_plan.c', 'rule_config.c', 'saved_read.c',
  'saved_triggers.c', 'saved_write.c', 'session_config.c', 'trigger_config.c', 'trigger_store.c',
)
