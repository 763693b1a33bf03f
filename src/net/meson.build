sources += files('auth.c', 'client.c', 'dial.c', 'line.c', 'listen.c', 'server.c')
