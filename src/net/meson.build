sources += files('auth.c', 'call.c', 'client.c', 'dial.c', 'line.c', 'listen.c', 'reply.c', 'server.c')
