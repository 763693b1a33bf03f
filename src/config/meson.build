sources += files('archives.c', 'blocks.c', 'config.c', 'setting.c', 'state_db.c')
