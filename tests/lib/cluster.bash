# A real three-node Slurm cluster with millrace, in private namespaces.
#
#   controller   munged, slurmctld (as the user slurm) and the manager
#   n1, n2, n3   each with slurmd, the node daemon, two fake GPUs, its own host name, its own disk at
#                $CLUSTER/local, and its own GlusterFS client at $CLUSTER/shared
#   users        alice and bob, who share the group team; they exist only inside
#
# cluster_start sets it up in the directory $CLUSTER from the programs in $MILLRACE_BUILD.
# Settings that a caller may give first: CLUSTER_DELAY_US, CLUSTER_SLURM_CONF (more lines),
# CLUSTER_CACHE_CONF and CLUSTER_MILLRACE_CONF (more settings in the blocks cache and slurm), and
# CLUSTER_FEATURES (names from features.bash, with blanks between them).

CLUSTER_LIB=$(realpath "${BASH_SOURCE[0]}")
# shellcheck source=tests/lib/sandbox.bash
source "${CLUSTER_LIB%/*}/sandbox.bash"
# shellcheck source=tests/lib/features.bash
source "${CLUSTER_LIB%/*}/features.bash"

NODES=(n1 n2 n3)

# Slurm gives a dynamic node the address that it calls from.
node_address() { if [[ $1 == dynamic ]]; then echo 127.0.0.1; else echo "127.0.1.${1#n}"; fi; }

has_feature() { [[ " ${CLUSTER_FEATURES:-} " == *" $1 "* ]]; }

cluster_add_users() {
  local file
  grep -vE '^(alice|bob|slurm):' /etc/passwd >"$CLUSTER/etc/passwd"
  grep -vE '^(alice|bob|slurm|team):' /etc/group >"$CLUSTER/etc/group"
  printf '%s\n' "alice:x:60001:60001::$CLUSTER/shared/alice:/bin/bash" \
    "bob:x:60002:60002::$CLUSTER/shared/bob:/bin/bash" \
    "slurm:x:60010:60010::/nonexistent:/bin/false" >>"$CLUSTER/etc/passwd"
  printf '%s\n' alice:x:60001: bob:x:60002: slurm:x:60010: team:x:60003:alice,bob \
    >>"$CLUSTER/etc/group"
  printf '127.0.0.1 localhost controller\n' >"$CLUSTER/etc/hosts"
  for file in "${NODES[@]}"; do
    echo "$(node_address "$file") $file" >>"$CLUSTER/etc/hosts"
  done
  for file in passwd group hosts; do
    mount --bind "$CLUSTER/etc/$file" "/etc/$file"
  done
}

cluster_write_config() {
  local node
  cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=controller(127.0.0.1)
SlurmUser=slurm
AuthInfo=socket=$CLUSTER/munge/socket,cred_expire=5
StateSaveLocation=$CLUSTER/state
SlurmdSpoolDir=$CLUSTER/local/spool
SlurmctldPidFile=$CLUSTER/state/slurmctld.pid
SlurmdPidFile=$CLUSTER/local/slurmd.pid
SlurmctldLogFile=$CLUSTER/state/slurmctld.log
SlurmdLogFile=$CLUSTER/log/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
KillWait=3
GresTypes=gpu
PartitionName=all Nodes=ALL Default=YES MaxTime=1-0 DefaultTime=10
CONF
  for node in "${NODES[@]}"; do
    echo "NodeName=$node NodeAddr=$(node_address "$node") Port=1700${node#n} CPUs=4 Gres=gpu:2"
  done >>"$SLURM_CONF"
  echo "${CLUSTER_SLURM_CONF:-}" >>"$SLURM_CONF"
  mknod "$CLUSTER/dev/gpu0" c 1 3
  mknod "$CLUSTER/dev/gpu1" c 1 5
  echo "Name=gpu File=$CLUSTER/dev/gpu[0-1]" >"$CLUSTER/etc/gres.conf"

  cat >"$MILLRACE_HOME/millrace.conf" <<CONF
cache { directory = "$CLUSTER/local/cache"; ${CLUSTER_CACHE_CONF:-} }
manager { host = controller; socket = /run/millrace/manager.sock }
munge { socket = "$CLUSTER/munge/socket" }
slurm { ${CLUSTER_MILLRACE_CONF:-} }
CONF
  millrace slurm install >>"$SLURM_CONF"
}

# in_place PLACE COMMAND...: runs it on the controller or a node. Only inside the sandbox.
in_place() {
  nsenter --target "$(<"$CLUSTER/run/$1.pid")" --mount --uts --wd=/ "${@:2}"
}

# daemon_start NAME [OPTION...]: munged, slurmctld, manager, slurmd-NODE or node-NODE. Only inside
# the sandbox.
daemon_start() {
  local name=$1 place=controller command
  case $name in
  munged)
    command=(munged --foreground --force --socket="$CLUSTER/munge/socket" --num-threads=4
      --key-file="$CLUSTER/munge/key" --pid-file=/run/munged.pid --seed-file=/run/munged.seed)
    ;;
  slurmctld) command=(slurmctld -D) ;;
  manager) command=(millraced manager) ;;
  slurmd-*)
    place=${name#*-} command=(slurmd -D -N "${name#*-}")
    ! has_feature configless || command=(env -u SLURM_CONF "${command[@]}" --conf-server 127.0.0.1)
    ;;
  node-*) place=${name#*-} command=(millraced --listen "$(node_address "${name#*-}")" node) ;;
  esac
  setsid nsenter --target "$(<"$CLUSTER/run/$place.pid")" --mount --uts --wd=/ "${command[@]}" "${@:2}" \
    >>"$CLUSTER/log/$name.out" 2>&1 </dev/null 3>&- &
  echo $! >"$CLUSTER/run/$name.pid"
  case $name in
  munged) await 20 test -S "$CLUSTER/munge/socket" ;;
  slurmctld) await 30 sh -c 'scontrol ping | grep -q UP' ;;
  manager) await 20 is_listening 7940 ;;
  node-*) await 20 sh -c "ss -Hltn | grep -q $(node_address "$place"):7941" ;;
  esac
}

# daemon_stop NAME [SIGNAL]
daemon_stop() {
  local pid
  pid=$(<"$CLUSTER/run/$1.pid")
  kill "-${2:-TERM}" "$pid"
  await 30 test ! -e "/proc/$pid/fd/0"
}

daemons_revive() {
  local name
  for name in slurmctld manager "${NODES[@]/#/node-}"; do
    [[ -e /proc/$(<"$CLUSTER/run/$name.pid")/fd/0 ]] || daemon_start "$name"
  done
}

node_hold() {
  hostname "$1"
  mkdir -p "$CLUSTER/disks/$1"
  mount --bind "$CLUSTER/disks/$1" "$CLUSTER/local"
  slow_fs_mount "$CLUSTER/shared"
  if has_feature configless; then
    mount -t tmpfs -o mode=755 hidden "$CLUSTER/etc"
    mkdir -p /run/slurm
    mount -t tmpfs -o mode=755 own /run/slurm
  fi
  # As systemd leaves them.
  mount --make-rshared /
  echo $$ >"$CLUSTER/run/$1.pid"
  exec sleep infinity
}

# node_boot NODE: makes the machine, with no daemon on it yet. Only inside the sandbox.
node_boot() {
  setsid unshare --mount --uts bash -c "source '$CLUSTER_LIB'; node_hold $1" \
    >>"$CLUSTER/log/$1.out" 2>&1 </dev/null 3>&- &
}

all_nodes_idle() { [[ $(sinfo -h -t idle -o %D) == "${#NODES[@]}" ]]; }

# The first process of the sandbox.
cluster_init() {
  local node feature
  set -e
  sandbox_prepare
  hostname controller
  cluster_add_users
  cluster_write_config
  for feature in ${CLUSTER_FEATURES:-}; do
    "feature_$feature"
  done
  echo 1 >"$CLUSTER/run/controller.pid"
  slow_fs_serve "$CLUSTER/brick" "${CLUSTER_DELAY_US:-0}"
  for node in "${NODES[@]}"; do
    node_boot "$node"
  done
  for node in "${NODES[@]}"; do
    await 30 test -s "$CLUSTER/run/$node.pid"
  done
  slow_fs_mount "$CLUSTER/shared"
  install -d -o alice -g alice "$CLUSTER/shared/alice"
  install -d -o bob -g bob "$CLUSTER/shared/bob"
  chown slurm: "$CLUSTER/state"
  (umask 077 && head -c 128 /dev/urandom >"$CLUSTER/munge/key")
  daemon_start munged
  daemon_start slurmctld
  daemon_start manager
  for node in "${NODES[@]}"; do
    daemon_start "slurmd-$node"
    daemon_start "node-$node"
  done
  await 60 all_nodes_idle
  touch "$CLUSTER/run/ready"
  # As process 1 it must collect orphans.
  while true; do
    sleep 3600 &
    wait $! || true
  done
}

cluster_exec() {
  local init=(bash -c "source '$CLUSTER_LIB'; cluster_init")
  if has_feature cgroups; then
    cgroups_enter || exit
    init=(unshare --cgroup "${init[@]}")
  fi
  sandbox_exec "${init[@]}"
}

cluster_start() {
  export CLUSTER SLURM_CONF=$CLUSTER/etc/slurm.conf MILLRACE_HOME=$CLUSTER/millrace
  export CLUSTER_DELAY_US CLUSTER_SLURM_CONF CLUSTER_CACHE_CONF CLUSTER_MILLRACE_CONF CLUSTER_FEATURES
  export PATH=$CLUSTER/bin:$PATH
  umask 022
  mkdir -p "$CLUSTER"/{bin,brick,dev,etc,local,log,millrace,munge,run,shared,state}
  chmod 755 "$CLUSTER"
  # The users may not be able to reach the build directory.
  install -m 755 "$MILLRACE_BUILD"/{millrace,millraced,millrace-worker,*.so} "$CLUSTER/bin"
  cluster_exec >"$CLUSTER/log/init.out" 2>&1 </dev/null 3>&- &
  echo $! >"$CLUSTER/run/sandbox.pid"
  if ! await 90 test -e "$CLUSTER/run/ready"; then
    tail -n 15 "$CLUSTER"/log/*.out >&2
    return 1
  fi
  pgrep -P "$(<"$CLUSTER/run/sandbox.pid")" >"$CLUSTER/run/init.pid"
}

cluster_stop() {
  local pid
  [[ -s $CLUSTER/run/sandbox.pid ]] || return 0
  if pid=$(pgrep -P "$(<"$CLUSTER/run/sandbox.pid")"); then
    kill -KILL "$pid"
    await 30 test ! -e "/proc/$pid" || return
  fi
  cgroups_remove
}

# inside COMMAND...: runs it as root on the controller.
inside() {
  nsenter --target "$(<"$CLUSTER/run/init.pid")" --net --mount --pid --uts --wd=/ "$@"
}

# control FUNCTION ARGUMENT...: calls one of this file's functions inside.
control() {
  inside bash -c 'source "$0"; "$@"' "$CLUSTER_LIB" "$@" 3>&-
}

# as USER COMMAND...: runs it as that user on the controller, in their home on the shared file system.
as() {
  inside env --chdir="$CLUSTER/shared/$1" "HOME=$CLUSTER/shared/$1" "USER=$1" \
    setpriv --reuid="$1" --regid="$1" --init-groups "${@:2}"
}

# on NODE COMMAND...: runs it as root there.
on() {
  control in_place "$@"
}
