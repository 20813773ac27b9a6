core_sources += files(
  'btf.c', 'debug_files.c', 'debug_info.c', 'demangle.c', 'dwarf_inlined.c', 'dwarf_lines.c',
  'dwarf_locations.c', 'dwarf_prototypes.c', 'dwarf_scopes.c', 'dwarf_types.c', 'elf_file.c',
  'elf_object.c', 'event_notes.c', 'exception_tables.c', 'file_lookup.c', 'function_code.c',
  'ifunc_resolver.c', 'instruction.c', 'jit_symbols.c', 'mapped_files.c', 'process_files.c',
  'program_kind.c', 'symbol_search.c', 'symbol_table.c', 'unwind.c', 'unwind_rules.c',
  'usdt_markers.c', 'x86_decode.c', 'zstd_sections.c',
)
