# What a suite may add to the test cluster, by naming it in CLUSTER_FEATURES:
#
#   gpu_sharing     n2 shares its GPUs through MPS, and n3 as shards
#   rest            slurmrestd, with tokens, at 127.0.0.1:6820
#   configless      each slurmd fetches its configuration; the node `dynamic` is in none, and idle
#   preemption, job_container, cgroups        see below

has_feature() { [[ " ${CLUSTER_FEATURES:-} " == *" $1 "* ]]; }
if_feature() { if has_feature "$1"; then echo "$2"; else echo "$3"; fi; }

# On the controller, after the configuration is written and before any daemon starts.
features_configure() {
  local feature
  for feature in ${CLUSTER_FEATURES:-}; do
    [[ $feature =~ ^(gpu_sharing|rest|configless)$ ]] || "feature_$feature"
  done
}

# On each node, before its slurmd starts.
features_start() {
  ! has_feature cgroups || cgroups_mount
  if has_feature configless && [[ $LAB_NODE != controller ]]; then
    mount -t tmpfs -o mode=755 hidden "$CLUSTER/etc"
    mkdir -p /run/slurm
    mount -t tmpfs -o mode=755 own /run/slurm
  fi
}

slurm_conf_add() { printf '%s\n' "$@" >>"$SLURM_CONF"; }

# A job in the partition urgent preempts those in requeue, cancel and suspend, in the way they name.
feature_preemption() {
  local mode
  slurm_conf_add PreemptType=preempt/partition_prio PreemptMode=SUSPEND,GANG \
    "PartitionName=urgent Nodes=ALL DefaultTime=10 PriorityTier=2 PreemptMode=OFF"
  for mode in requeue cancel suspend; do
    slurm_conf_add "PartitionName=$mode Nodes=ALL DefaultTime=10 PreemptMode=${mode^^}"
  done
}

feature_job_container() {
  slurm_conf_add JobContainerType=job_container/tmpfs PrologFlags=Contain
  printf '%s\n' AutoBasePath=true "BasePath=$CLUSTER/local/containers" >"$CLUSTER/etc/job_container.conf"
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

# The cluster has a cgroup namespace, so these mounts show Slurm only what cgroups_enter made.
cgroups_mount() {
  local controller
  mount -t tmpfs -o mode=755 cgroups /sys/fs/cgroup
  for controller in "${CGROUP_CONTROLLERS[@]}"; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
  done
}

feature_cgroups() {
  sed -i -e 's|^ProctrackType=.*|ProctrackType=proctrack/cgroup|' -e 's|^TaskPlugin=.*|TaskPlugin=task/cgroup|' \
    "$SLURM_CONF"
  printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainDevices=yes >"$CLUSTER/etc/cgroup.conf"
}
