# What the suites of the planner, of peers and of cloud nodes share.

# shellcheck source=tests/lib/slurm.bash
source "${BASH_SOURCE[0]%/*}/slurm.bash"

# restart DAEMON...: so that it reads the configuration again.
restart() {
  local name
  for name in "$@"; do
    control daemon_stop "$name"
    control daemon_start "$name"
  done
}

# occupy NODE MINUTES: fills the node with a job until `vacate NODE`.
occupy() {
  submit bob -w "$1" --exclusive -t "$2" <<<"touch $T/on-$1; until [ -e $T/go ] || [ -e $T/off-$1 ]; do sleep 0.1; done"
  await 30 test -e "on-$1"
}
vacate() { touch "off-$1"; }

# dataset NAME FILES SIZE: made by alice.
dataset() { alice "$(declare -f make_files); make_files $*"; }

# awkward_dataset NAME: without ACLs, which the test cluster's mounts refuse.
awkward_dataset() { alice "$(declare -f make_awkward_tree); setfacl() { :; }; make_awkward_tree $1"; }

# kinds_on NODE NAME: the kinds of that dataset's trees in the node's cache.
kinds_on() { on "$1" millrace cache list --json | jq -r --arg path "$W/$2" '.datasets[] | select(.path == $path).kind' | xargs; }
is_kind_on() { [[ $(kinds_on "$1" "$2") == "$3" ]]; }

# copies: for each node of $JOB, the files that its first path copied, and how many came from peers.
copies() { report '[.nodes[].paths[0] | "\(.copied_files)/\(.peer_files)"] | join(" ")'; }

# without_shared_mount NODE: gives it an empty disk of its own where the others have shared files.
without_shared_mount() {
  on "$1" umount -l "$CLUSTER/shared"
  on "$1" mount -t tmpfs -o mode=755 own "$CLUSTER/shared"
}

# use_gateway: for a whole suite, n1 serves n3, which has no shared mount.
use_gateway() {
  [[ -z $OBSTACLE ]] || return 0
  sed -i "4s|\$| gateway { host = n1; nodes = n3; paths = $CLUSTER/shared }|" "$CLUSTER/millrace/millrace.conf"
  without_shared_mount n3
  restart manager node-n1
}
