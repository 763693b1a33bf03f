# Every program of a test loads the library, so none of this has sanitizers.
fuse = dependency('fuse3', version: '>= 3.8', required: false)
if get_option('faults') and fuse.found()
  plain = {
    'include_directories': include_directories('../../../src'),
    'dependencies': millrace_dep.partial_dependency(compile_args: true),
    'c_args': ['-fno-sanitize=all', '-Wno-missing-field-initializers'],
    'link_args': ['-fno-sanitize=all'],
  }
  double_library = shared_library('lustreapi', 'library.c', 'library_hsm.c', soversion: 1, kwargs: plain)
  foreach program : ['lfs', 'lctl']
    executable(program, program + '.c', link_with: double_library, kwargs: plain)
  endforeach
  executable(
    'lustre-double',
    ['changelog.c', 'data.c', 'hsm.c', 'layout.c', 'main.c', 'names.c', 'nodes.c', 'pcc.c'],
    link_with: plugin_library,
    kwargs: plain + {'dependencies': [plain['dependencies'], fuse]},
  )
endif
