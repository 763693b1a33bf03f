sources += files('archives.c', 'blocks.c', 'config.c', 'places.c', 'setting.c', 'state_db.c')
