core_sources += files(
  'action_queue.c', 'list_triggers.c', 'notifyd.c', 'subscribers.c', 'trigger_recorders.c',
  'trigger_table.c',
)
