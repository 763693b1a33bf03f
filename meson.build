project(
  'millrace',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.58',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
prefix = get_option('prefix')
private_dir = get_option('libdir') / 'millrace'
system_config = get_option('config_file')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DMILLRACE_VERSION="@0@"'.format(meson.project_version()),
  '-DMILLRACE_BINDIR="@0@"'.format(prefix / get_option('bindir')),
  '-DMILLRACE_LIBDIR="@0@"'.format(prefix / private_dir),
  '-DMILLRACE_SYSTEM_CONFIG="@0@"'.format(system_config),
  '-DMILLRACE_FAULTS=@0@'.format(get_option('faults').to_int()),
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    # Callbacks have fixed signatures.
    '-Wno-unused-parameter',
    '-fstack-protector-strong',
    '-ffunction-sections',
  ),
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', '-Wl,-z,relro', language: 'c')

subdir('src')

# These are declared here so that they land at the top of the build directory, side by side.
sbin_define = '-DMILLRACE_SBINDIR="@0@"'.format(prefix / get_option('sbindir'))
executable('millrace', cli_sources, c_args: sbin_define, dependencies: millrace_dep, install: true)
executable('millraced', daemon_sources, dependencies: millrace_dep, install: true, install_dir: get_option('sbindir'))
executable('millrace-gate', gate_sources, dependencies: millrace_dep, install: true, install_dir: get_option('sbindir'))
executable('millrace-worker', 'src/cmd/worker.c', dependencies: millrace_dep, install: true, install_dir: private_dir)

subdir('src/lab')
executable('millrace-lab', lab_command_sources, dependencies: [lab_dep, millrace_dep], c_args: '-DCLI_PROGRAM="millrace-lab"', install: true)
executable(
  'lhsmtool_millrace',
  lhsmtool_sources,
  dependencies: [millrace_dep, yaml_dep],
  c_args: '-DCLI_PROGRAM="lhsmtool_millrace"',
  install: true,
  install_dir: get_option('sbindir'),
)
subdir('src/lore')
executable('millrace-lore', lore_cli_sources, dependencies: lore_dep, c_args: '-DCLI_PROGRAM="millrace-lore"', install: true)
# It is the first process of guests whose C library may be any.
if cc.links('int main(void) { return 0; }', args: '-static', name: 'a static program')
  executable(
    'millrace-lab-agent',
    lab_agent_sources,
    kwargs: plugin_options,
    link_with: plugin_library,
    link_args: ['-fno-sanitize=all', '-static', '-s'],
    pie: false,
    install: true,
    install_dir: private_dir,
  )
endif

plugin_options += {
  'name_prefix': '',
  'link_with': plugin_library,
  # slurmctld makes a new Lua state for each hook; this spares it loading the module each time.
  'link_args': ['-fno-sanitize=all', '-Wl,-z,nodelete'],
  'install': true,
  'install_dir': private_dir,
}
shared_module('millrace_lua', 'src/cmd/lua_module.c', kwargs: plugin_options)
slurm_prefix = get_option('slurm_prefix')
slurm_args = slurm_prefix == '' ? [] : ['-isystem', slurm_prefix / 'include']
# The compiler would go on to the system's headers, which may be of another release.
if slurm_prefix != '' and not import('fs').is_file(slurm_prefix / 'include/slurm/spank.h')
  error('there is no include/slurm/spank.h in', slurm_prefix)
endif
if cc.has_header('slurm/spank.h', args: slurm_args, required: get_option('spank'))
  shared_module('spank_millrace', 'src/cmd/spank.c', kwargs: plugin_options + {'c_args': plugin_options['c_args'] + slurm_args})
endif

subdir('tests/unit')
subdir('tests/fuzz')
subdir('tests/gpu')
subdir('tests/lustre/double')
subdir('tests/torture')
executable('queue-load', 'bench/queue_load.c', dependencies: millrace_dep, build_by_default: false)
executable('idle-copytool', 'bench/idle_copytool.c', dependencies: millrace_dep, build_by_default: false)

foreach examples : ['examples/cloud', 'examples/monitoring', 'examples/policy']
  install_subdir(examples, install_dir: get_option('datadir') / 'millrace')
endforeach
install_data('examples/millrace.conf')
subdir('packaging')

install_man(
  'man/millrace.1',
  'man/millrace-cache.1',
  'man/millrace-check.1',
  'man/millrace-copy.1',
  'man/millrace-dashboard.1',
  'man/millrace-doctor.1',
  'man/millrace-enter.1',
  'man/millrace-du.1',
  'man/millrace-feed.1',
  'man/millrace-find.1',
  'man/millrace-jobs.1',
  'man/millrace-migrate.1',
  'man/millrace-policy.1',
  'man/millrace-report.1',
  'man/millrace-run.1',
  'man/millrace-scan.1',
  'man/millrace-slurm.1',
  'man/millrace-init.1',
  'man/millrace-archive.1',
  'man/millrace-state.1',
  'man/millrace-release.1',
  'man/millrace-restore.1',
  'man/millrace-queue.1',
  'man/millrace-cancel.1',
  'man/millrace-gate.8',
  'man/millrace-undelete.1',
  'man/millrace-recover.1',
  'man/millrace-verify.1',
  'man/millrace-remove.1',
  'man/millrace-expire.1',
  'man/millrace-export.1',
  'man/millrace-import.1',
  'man/millrace-link.1',
  'man/millrace-lab.1',
  'man/millrace-lab.yaml.5',
  'man/millrace-lore.1',
  'man/millrace.conf.5',
  'man/millraced.8',
  'man/lhsmtool_millrace.8',
)
