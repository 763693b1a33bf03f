sources += files(
  'command.c',
  'dir.c',
  'offline.c',
  's3.c',
  's3_account.c',
  's3_client.c',
  's3_sign.c',
  's3_upload.c',
  's3_xml.c',
  'site.c',
  'store.c',
)
