core_sources += files(
  'count_sample.c', 'filter_parser.c', 'formula.c', 'rule.c', 'rule_check.c', 'rule_select.c',
  'typed_filter.c',
)
