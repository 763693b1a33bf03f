# What a suite may add to the test cluster, by naming it in CLUSTER_FEATURES. Each feature_NAME runs
# inside the sandbox, after the configuration is written and before any daemon starts.

slurm_conf_add() { printf '%s\n' "$@" >>"$SLURM_CONF"; }

# n2 shares its GPUs through MPS, and n3 as shards.
feature_gpu_sharing() {
  sed -i -e 's/^GresTypes=.*/&,mps,shard/' -e '/^NodeName=n2 /s/$/,mps:200/' \
    -e '/^NodeName=n3 /s/$/,shard:8/' "$SLURM_CONF"
  printf '%s\n' "NodeName=n2 Name=mps Count=200" "NodeName=n3 Name=shard Count=8" >>"$CLUSTER/etc/gres.conf"
}

# A job in the partition urgent preempts those in requeue, cancel and suspend, in the way they name.
feature_preemption() {
  local mode
  slurm_conf_add PreemptType=preempt/partition_prio PreemptMode=SUSPEND,GANG \
    "PartitionName=urgent Nodes=ALL DefaultTime=10 PriorityTier=2 PreemptMode=OFF"
  for mode in requeue cancel suspend; do
    slurm_conf_add "PartitionName=$mode Nodes=ALL DefaultTime=10 PreemptMode=${mode^^}"
  done
}

feature_jwt() {
  (umask 077 && head -c 32 /dev/urandom >"$CLUSTER/state/jwt.key")
  chown slurm: "$CLUSTER/state/jwt.key"
  slurm_conf_add AuthAltTypes=auth/jwt "AuthAltParameters=jwt_key=$CLUSTER/state/jwt.key"
}

feature_job_container() {
  slurm_conf_add JobContainerType=job_container/tmpfs PrologFlags=Contain
  printf '%s\n' AutoBasePath=true "BasePath=$CLUSTER/local/containers" >"$CLUSTER/etc/job_container.conf"
}

# Each slurmd fetches its configuration, and a node may join without being in it.
feature_configless() {
  slurm_conf_add SlurmctldParameters=enable_configless MaxNodeCount=8 TreeWidth=65533
  # Until it has that configuration, slurmd knows only the usual socket.
  mkdir /run/munge
  ln -s "$CLUSTER/munge/socket" /run/munge/munge.socket.2
}

CGROUP_CONTROLLERS=(freezer devices)

# Prints why the cluster can have no cgroups here, if so.
cgroups_obstacle() {
  local controller
  for controller in "${CGROUP_CONTROLLERS[@]}"; do
    if ! grep -q "^[0-9]*:$controller:" /proc/self/cgroup; then
      echo "it needs the $controller controller of cgroup v1"
      return
    elif [[ ! -w $(own_cgroup "$controller") ]]; then
      echo "no cgroup can be made in $(own_cgroup "$controller")"
      return
    fi
  done
  unshare --cgroup true 2>/dev/null || echo "cgroup namespaces are not allowed here"
}

own_cgroup() { echo "/sys/fs/cgroup/$1$(sed -n "s/^[0-9]*:$1://p" /proc/self/cgroup)"; }

# Outside: moves this process into new cgroups below its own, which cgroups_remove takes away.
cgroups_enter() {
  local controller dir
  for controller in "${CGROUP_CONTROLLERS[@]}"; do
    dir=$(mktemp -d "$(own_cgroup "$controller")/millrace-test.XXXXXX") || return
    echo "$dir" >>"$CLUSTER/run/cgroups"
    chmod 755 "$dir"
    echo "$BASHPID" >"$dir/cgroup.procs" || return
  done
}

cgroups_remove() {
  local dir
  [[ -e $CLUSTER/run/cgroups ]] || return 0
  while read -r dir; do
    [[ ! -d $dir ]] || await 10 find "$dir" -depth -type d -delete || return
  done <"$CLUSTER/run/cgroups"
  rm "$CLUSTER/run/cgroups"
}

# The sandbox has a cgroup namespace, so these mounts show Slurm only what cgroups_enter made.
feature_cgroups() {
  local controller
  mount -t tmpfs -o mode=755 cgroups /sys/fs/cgroup
  for controller in "${CGROUP_CONTROLLERS[@]}"; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
  done
  sed -i -e 's|^ProctrackType=.*|ProctrackType=proctrack/cgroup|' -e 's|^TaskPlugin=.*|TaskPlugin=task/cgroup|' \
    "$SLURM_CONF"
  printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainDevices=yes >"$CLUSTER/etc/cgroup.conf"
  # A job is denied the device behind a GPU that is not its own, and cannot do without /dev/null.
  rm "$CLUSTER/dev/gpu0"
  mknod "$CLUSTER/dev/gpu0" c 1 7
}
