core_sources += files(
  'action_queue.c', 'live_offers.c', 'notifyd.c', 'subscribers.c', 'trigger_recorders.c',
  'trigger_table.c',
)
