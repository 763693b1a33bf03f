yaml_dep = dependency('yaml-0.1')

lab_command_sources = files('../cmd/cli.c', '../cmd/lab.c', '../cmd/lab_cache.c', '../cmd/lab_node.c', '../cmd/lab_run.c')

lab_sources = files(
  'backend.c',
  'build.c',
  'cluster.c',
  'compare.c',
  'detach.c',
  'digest.c',
  'drive.c',
  'drive_up.c',
  'ether.c',
  'holder.c',
  'item.c',
  'job.c',
  'keeper.c',
  'layer_cache.c',
  'machine.c',
  'namespaces.c',
  'node_root.c',
  'qemu.c',
  'qmp.c',
  'reading.c',
  'remote.c',
  'result.c',
  'role.c',
  'script.c',
  'spec.c',
  'spec_nodes.c',
  'spec_software.c',
  'survey.c',
  'tassi.c',
  'trial.c',
  'wire.c',
  'workshop.c',
)
lab_sources += embed.process(
  'recipes/debian.bash',
  'recipes/software.bash',
  'roles/gluster-client.sh',
  'roles/gluster-server.sh',
  'roles/install.sh',
  'roles/lustre-client.sh',
  'roles/lustre-server.sh',
  'roles/lustre.sh',
  'roles/millrace.sh',
  'roles/nfs-client.sh',
  'roles/nfs-server.sh',
  'roles/prelude.sh',
  'roles/sharing.sh',
  'roles/slurm-controller.sh',
  'roles/slurm-node.sh',
  'roles/slurm.sh',
  'roles/ssh.sh',
)

lab_dep = declare_dependency(
  link_with: static_library('millrace_lab', lab_sources, dependencies: [millrace_dep, yaml_dep]),
  dependencies: yaml_dep,
)

lab_agent_sources = files('../cmd/lab_agent.c', 'agent.c', 'guest.c', 'wire.c')
