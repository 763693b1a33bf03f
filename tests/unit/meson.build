cmocka = dependency('cmocka', required: get_option('unit_tests'))
if cmocka.found()
  foreach suite : ['access', 'annals', 'base', 'catalog', 'claims', 'config', 'db', 'layout', 'ledger', 'directives', 'merge', 'move', 'plan', 'policy', 'queue', 'store', 'stream', 'hsm', 'gpu', 'passes']
    executable('test-' + suite, suite + '.c', dependencies: [millrace_dep, cmocka])
  endforeach
  executable('test-lore', 'lore.c', dependencies: [lore_dep, cmocka])
endif
