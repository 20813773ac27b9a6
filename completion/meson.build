install_data('weft.bash', rename: 'weft',
  install_dir: get_option('datadir') / 'bash-completion/completions')

# Debian's zsh looks in site-functions only under /usr/local, and others' have no vendor-completions.
is_debians = get_option('prefix') == '/usr' and import('fs').exists('/etc/debian_version')
install_data('_weft',
  install_dir: get_option('datadir') / 'zsh' / (is_debians ? 'vendor-completions' : 'site-functions'))
