sources += files('copytool.c')
sources += files(
  'packs.c',
  'packs_action.c',
  'packs_batch.c',
  'packs_petitions.c',
  'packs_restores.c',
  'packs_scout.c',
)
