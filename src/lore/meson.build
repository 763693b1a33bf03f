lore_deps = [
  dependency('gmime-3.0', include_type: 'system'),
  dependency('zlib'),
  cc.find_library('m'),
]
lore_sources = files(
  'describe.c',
  'git.c',
  'heading.c',
  'index.c',
  'intake.c',
  'labelling.c',
  'letter.c',
  'mbox.c',
  'mime_guard.c',
  'model.c',
  'page.c',
  'phrases.c',
  'prompt.c',
  'prose.c',
  'query.c',
  'releases.c',
  'report.c',
  'rules.c',
  'scoring.c',
  'search.c',
  'source.c',
  'source_files.c',
  'source_history.c',
  'source_inbox.c',
  'source_site.c',
  'thread.c',
  'threading.c',
  'tickets.c',
  'topics.c',
  'web.c',
  'words.c',
)
lore_sources += embed.process('lore.sql', 'prompt.txt', 'report.css', 'report.html', 'rules.txt')
lore_dep = declare_dependency(
  link_with: static_library('millrace_lore', lore_sources, dependencies: [millrace_dep, lore_deps]),
  dependencies: [millrace_dep, lore_deps],
)

lore_cli_sources = files(
  '../cmd/cli.c',
  '../cmd/lore.c',
  '../cmd/lore_index.c',
  '../cmd/lore_report.c',
  '../cmd/lore_search.c',
  '../cmd/lore_show.c',
  '../cmd/sheet.c',
)
