sources += files(
  'bundle.c',
  'cache.c',
  'doctor.c',
  'manager.c',
  'mds.c',
  'munge.c',
  'nodes.c',
  'pcc.c',
  'plugin.c',
  'slurm.c',
  'storage.c',
)
