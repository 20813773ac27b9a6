executable('shop', 'shop.c',
  include_directories: public_includes,
  link_with: libweft,
  dependencies: dependency('threads'),
)
