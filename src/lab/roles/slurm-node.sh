# shellcheck shell=sh disable=SC2154
# slurmd, with GPUs that Slurm schedules and that compute nothing.
#: include slurm
#: packages slurmd slurm-client munge iproute2
#: setting cpus 4
#: setting gpus 0
#: setting mps 0
#: setting shards 0
#: setting dynamic false

role_prepare() {
  case $cpus$gpus$mps$shards in
  *[!0-9]*) lab_fail "slurm-node: cpus, gpus, mps and shards must be numbers" ;;
  esac
  [ "$gpus" != 0 ] || [ "$mps$shards" = 00 ] || lab_fail "slurm-node: mps and shards need gpus"
  [ "$LAB_NODE" = "$controller" ] || configure
  slurmd="slurmd -D -N $LAB_NODE"
  if [ "$cluster_configless" = true ]; then
    slurmd="env -u SLURM_CONF $slurmd --conf-server $(lab_address "$controller")"
  elif [ "$dynamic" = true ]; then
    lab_fail "slurm-node: a dynamic node needs configless on the controller"
  fi
  add_daemon "slurmd-$LAB_NODE" true "$slurmd"
}

role_start() { start_basics; }

role_ready() {
  [ -n "$cluster_homes" ] || ! has_own_files || make_homes
  [ "$dynamic" = true ] || "$top/start/slurmd-$LAB_NODE"
}
