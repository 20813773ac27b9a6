core_sources += files(
  'client.c', 'current_session.c',
)
