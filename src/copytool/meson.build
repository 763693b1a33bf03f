sources += files('copytool.c')
sources += files(
  'packs.c',
  'packs_action.c',
  'packs_batch.c',
  'packs_petitions.c',
  'packs_restores.c',
  'packs_scout.c',
)
sources += files('export.c', 'legacy.c', 'plain.c', 'plain_chores.c', 'plain_flow.c', 'plain_store.c')
sources += files('pcc_keeper.c')
