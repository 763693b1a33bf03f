embed = generator(find_program('../scripts/embed'), output: '@PLAINNAME@.c', arguments: ['@INPUT@', '@OUTPUT@'])

core_deps = [dependency('threads'), dependency('jansson', version: '>= 2.13'), dependency('sqlite3'), dependency('libxxhash')]
net_deps = [dependency('libmicrohttpd'), dependency('openssl'), dependency('libzstd'), dependency('munge')]
net_deps += [dependency('expat')]
# Only their headers: base/libpq.c and base/libcurl.c load the libraries when they are first used.
core_deps += dependency('libpq', version: '>= 13').partial_dependency(compile_args: true)
core_deps += [dependency('libcurl').partial_dependency(compile_args: true), cc.find_library('dl', required: false)]

# Some distributions build xxHash to choose its vector instructions at run time.
has_dispatch = cc.has_header('xxh_x86dispatch.h') and cc.has_function('XXH3_128bits_dispatch', dependencies: core_deps)
add_project_arguments('-DMILLRACE_XXH_DISPATCH=@0@'.format(has_dispatch.to_int()), language: 'c')

# Each folder adds its files to these.
sources = []
embedded = []
subdir('base')
subdir('config')
subdir('net')
subdir('fs')
subdir('move')
subdir('store')
subdir('catalog')
subdir('hsm')
subdir('cache')
subdir('queue')
subdir('gpu')
subdir('policy')
subdir('slurm')
subdir('copytool')
subdir('doctor')
subdir('api')
subdir('cmd')

# Each program takes only the objects and the libraries that it uses.
millrace_dep = declare_dependency(
  link_with: static_library('millrace', sources, embed.process(embedded), dependencies: core_deps + net_deps),
  dependencies: core_deps + net_deps,
  include_directories: '.',
)

# Slurm loads the plugins into its own processes, so they need nothing but libc.
plugin_sources = files(
  'base/buffer.c',
  'base/clock.c',
  'base/dir.c',
  'base/error.c',
  'base/file.c',
  'base/host.c',
  'base/io.c',
  'base/path.c',
  'base/process.c',
  'base/text.c',
  'base/units.c',
  'base/user.c',
  'config/archives.c',
  'config/blocks.c',
  'config/config.c',
  'config/places.c',
  'config/setting.c',
  'slurm/directives.c',
  'slurm/words.c',
)
plugin_options = {
  'include_directories': include_directories('.'),
  'gnu_symbol_visibility': 'hidden',
  'c_args': ['-fno-sanitize=all'],
}
plugin_library = static_library('millrace_plugin', plugin_sources, pic: true, kwargs: plugin_options)
