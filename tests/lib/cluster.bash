# A real three-node Slurm cluster with millrace, which millrace-lab runs in private namespaces.
#
#   controller   munged, slurmctld (as the user slurm) and the manager
#   n1, n2, n3   each with slurmd, the node daemon, two fake GPUs, its own host name, its own disk at
#                $CLUSTER/local, and its own GlusterFS client at $CLUSTER/shared
#   users        alice and bob, who share the group team; they exist only inside
#
# cluster_start sets it up in the directory $CLUSTER from the programs in $MILLRACE_BUILD.
# Settings that a caller may give first: CLUSTER_DELAY_US, CLUSTER_SLURM_CONF (more lines),
# CLUSTER_CACHE_CONF and CLUSTER_MILLRACE_CONF (more settings in the blocks cache and slurm), and
# CLUSTER_FEATURES (names from features.bash, with blanks between them). In a guest,
# CLUSTER_ON_NFS=1 puts kernel NFS with root squash in GlusterFS's place.

CLUSTER_LIB=$(realpath "${BASH_SOURCE[0]}")
# shellcheck source=tests/lib/sandbox.bash
source "${CLUSTER_LIB%/*}/sandbox.bash"
# shellcheck source=tests/lib/features.bash
source "${CLUSTER_LIB%/*}/features.bash"

NODES=(n1 n2 n3)

node_address() { if [[ $1 == n? ]]; then echo "127.0.0.1${1#n}"; else echo 127.0.0.1; fi; }

# describe_node NAME SETTINGS [ADDRESS]
describe_node() {
  echo "  $1: {addresses: ${3:-$(node_address "$1")}, roles: [slurm-node: {$2}, ./fixture.sh, millrace]}"
}

# The nodes share all that they can, so that a test sees their files, processes and ports.
cluster_describe() {
  cat <<YAML
base: host
namespaces: {share: [network, processes, files]}
network: 127.0.0
timeout: 2m
nodes:
  controller:
    roles:
      - slurm-controller:
          name: test
          directory: $CLUSTER
          homes: $CLUSTER/shared
          rest: $(if_feature rest true false)
          configless: $(if_feature configless true false)
      - ./fixture.sh
      - millrace:
          cache: |-
            ${CLUSTER_CACHE_CONF:-}
          slurm: |-
            ${CLUSTER_MILLRACE_CONF:-}
YAML
  describe_node n1 "gpus: 2"
  describe_node n2 "gpus: 2, mps: $(if_feature gpu_sharing 200 0)"
  describe_node n3 "gpus: 2, shards: $(if_feature gpu_sharing 8 0)"
  ! has_feature configless || describe_node dynamic "dynamic: true" 127.0.0.14
}

# What the tests add to the lab's roles: their features, and a file system with a known delay.
fixture_prepare() {
  if [[ $LAB_NODE == controller ]]; then
    features_configure
    slurm_conf_add "${CLUSTER_SLURM_CONF:-}"
  elif [[ $LAB_NODE == n2 ]]; then
    # It has time for that while the controller writes the configuration.
    fixture_serve
  fi
}

fixture_serve() {
  if [[ -n ${CLUSTER_ON_NFS:-} ]]; then
    # The lab's root could not make them through a client.
    install -d -o 60001 -g 60001 "$CLUSTER/brick/alice"
    install -d -o 60002 -g 60002 "$CLUSTER/brick/bob"
    nfs_serve "$CLUSTER/brick"
  else
    slow_fs_prepare
    slow_fs_serve "$CLUSTER/brick" "${CLUSTER_DELAY_US:-0}"
  fi
}

fixture_start() {
  if [[ -n ${CLUSTER_ON_NFS:-} ]]; then nfs_mount "$CLUSTER/shared"; else slow_fs_mount "$CLUSTER/shared"; fi
  features_start
}

cluster_up() (
  local up=(millrace-lab up --cluster "$CLUSTER/lab" "$CLUSTER/lab.yaml")
  has_feature cgroups || exec "${up[@]}"
  cgroups_enter && exec unshare --cgroup "${up[@]}"
)

cluster_start() {
  local phase file
  export CLUSTER SLURM_CONF=$CLUSTER/etc/slurm.conf MILLRACE_HOME=$CLUSTER/millrace
  export CLUSTER_DELAY_US CLUSTER_SLURM_CONF CLUSTER_FEATURES
  export PATH=$CLUSTER/bin:$PATH
  umask 022
  mkdir -p "$CLUSTER"/{bin,brick,log,run,shared}
  chmod 755 "$CLUSTER"
  # The users may not be able to reach the build directory.
  install -m 755 "$MILLRACE_BUILD"/{millrace,millraced,millrace-lab,millrace-worker,*.so} "$CLUSTER/bin"
  cluster_describe >"$CLUSTER/lab.yaml"
  for phase in prepare start; do
    echo "role_$phase() { bash -ec 'source \"\$0\"; fixture_$phase' ${CLUSTER_LIB@Q}; }"
  done >"$CLUSTER/fixture.sh"
  if ! cluster_up >"$CLUSTER/log/lab.out" 2>&1 </dev/null 3>&-; then
    tail -n 15 "$CLUSTER"/log/*.out >&2
    return 1
  fi
  cp "$CLUSTER/lab/controller.pid" "$CLUSTER/run/init.pid"
  # Each node's first process, as it is numbered inside.
  for file in "$CLUSTER"/lab/[a-z]*.pid; do
    [[ $(<"/proc/$(<"$file")/status") =~ NSpid:[^N]*[[:blank:]]([0-9]+) ]]
    echo "${BASH_REMATCH[1]}" >"$CLUSTER/run/${file##*/}"
  done
}

cluster_stop() {
  [[ ! -d $CLUSTER/lab ]] || "$CLUSTER/bin/millrace-lab" down --cluster "$CLUSTER/lab" || return
  cgroups_remove
}

# inside COMMAND...: runs it as root on the controller. It starts sooner than `millrace-lab exec`
# does under the sanitizers.
inside() {
  nsenter --target "$(<"$CLUSTER/run/init.pid")" --net --mount --pid --uts --ipc --wd=/ "$@"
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

# The rest are only for use inside.

# in_place PLACE COMMAND...: runs it on the controller or a node.
in_place() {
  nsenter --target "$(<"$CLUSTER/run/$1.pid")" --mount --uts --wd=/ "${@:2}"
}

# daemon_start NAME [OPTION...]: munged, slurmctld, slurmrestd, manager, slurmd-NODE or node-NODE.
daemon_start() {
  local place=controller
  [[ $1 != *-* ]] || place=${1#*-}
  in_place "$place" timeout --foreground 30 "$CLUSTER/start/$1" "${@:2}"
}

# daemon_stop NAME [SIGNAL]
daemon_stop() {
  local pid
  pid=$(<"$CLUSTER/run/$1.pid")
  kill "-${2:-TERM}" "$pid"
  await 30 has_no_files "$pid"
}

# Any of its threads may be the last to let go of its sockets.
has_no_files() { ! compgen -G "/proc/$1/task/*/fd/0" >/dev/null; }

daemons_revive() {
  local name
  for name in slurmctld manager "${NODES[@]/#/node-}"; do
    ! has_no_files "$(<"$CLUSTER/run/$name.pid")" || daemon_start "$name"
  done
}
