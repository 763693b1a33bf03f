sources += files('archives.c', 'blocks.c', 'config.c', 'state_db.c')
