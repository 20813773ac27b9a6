core_sources += files(
  'tsdl.c', 'tsdl_lexer.c', 'tsdl_parser.c',
)
