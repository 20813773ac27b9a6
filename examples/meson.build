executable('shop', 'shop.c',
  include_directories: public_includes,
  link_with: libweft,
  dependencies: dependency('threads'),
)
executable('crash', 'crash.c', include_directories: public_includes, link_with: libweft)
executable('leak', 'leak.c')
