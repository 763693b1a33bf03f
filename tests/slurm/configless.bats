# Nodes that have no slurm.conf or plugstack.conf of their own.
export CLUSTER_FEATURES=configless
load ../lib/slurm

@test "configless nodes get the plugin from the controller, and stage and write back" {
  equal "$(on n1 ls -A "$CLUSTER/etc")" ""
  make_input
  job alice -w n1,n2 <<'JOB'
#PCC -p data -m ro
#PCC -p out -m out
env -u SLURM_CONF srun sh -c 'whence data/file >out/$(hostname)'
JOB
  equal "$OUT$(shared out/n1) $(shared out/n2)" "input@n1 input@n2"
}

is_idle() { [[ $(inside sinfo -h -n "$1" -o %T) == idle ]]; }

@test "a dynamic node stages as soon as it has joined, and may be deleted afterwards" {
  make_input
  control daemon_start node-dynamic
  control daemon_start slurmd-dynamic -Z --conf CPUs=4
  await 30 is_idle dynamic
  job alice -w n3,dynamic <<'JOB'
#PCC -p data -m ro
#PCC -p out -m out
env -u SLURM_CONF srun sh -c 'whence data/file >out/$(hostname)'
JOB
  equal "$OUT$(shared out/n3) $(shared out/dynamic)" "input@n3 input@dynamic"
  await 30 is_reported .state 'done'
  control daemon_stop slurmd-dynamic
  control daemon_stop node-dynamic
  inside scontrol delete NodeName=dynamic
  equal "$(report '[.nodes[] | .name + " " + .state] | sort')" '["dynamic done","n3 done"]'
}
