sources += files('copytool.c')
