command_sources += files(
  'doctor.c', 'events.c', 'export.c', 'export_csv.c', 'export_perfetto.c', 'export_stacks.c',
  'main.c', 'record.c', 'recover.c', 'report.c', 'run.c', 'stat.c', 'view.c', 'watch.c',
)
