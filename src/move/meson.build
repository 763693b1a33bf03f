sources += files(
  'attrs.c',
  'copy.c',
  'copy_file.c',
  'draft.c',
  'entry.c',
  'links.c',
  'listing.c',
  'mover.c',
  'shares.c',
  'stream.c',
  'walk.c',
)

embedded += files('links.sql')
