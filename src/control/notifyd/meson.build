core_sources += files(
  'action_queue.c', 'list_triggers.c', 'notifyd.c', 'trigger_recorders.c',
)
