core_sources += files(
  'assembler.c', 'blocks.c', 'count.c', 'field_fetch.c', 'filter.c', 'generator.c', 'loader.c',
  'shared_memory.c', 'stacks.c', 'store_field.c', 'string_loops.c', 'write_record.c',
)
