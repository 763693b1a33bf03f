# Having data on the node before the job starts, on the test cluster with the slow file system.
# BENCH_PARTS chooses among: queue peers scale submit large. The last, with 1,300,000 files
# (BENCH_MANY_FILES), takes over an hour and is not run unless it is named.

# make_dataset NAME DIRECTORIES FILES_IN_EACH BYTES: on the file server's disk, labelled as GlusterFS
# would label each file when it first met it.
make_dataset() {
  python3 - "$CLUSTER/brick" "$@" <<'PYTHON'
import os, sys, uuid
brick, name, directories, files, size = *sys.argv[1:3], *map(int, sys.argv[3:])
for d in range(directories):
    os.makedirs(f"{brick}/{name}/d{d}")
    for f in range(files):
        path, label = f"{brick}/{name}/d{d}/f{f}", uuid.uuid4()
        with open(path, "wb") as out:
            out.write(os.urandom(size))
        os.setxattr(path, "trusted.gfid", label.bytes)
        home = f"{brick}/.glusterfs/{label.hex[:2]}/{label.hex[2:4]}"
        os.makedirs(home, exist_ok=True)
        os.link(path, f"{home}/{label}")
PYTHON
  inside ls -ld "$CLUSTER/shared/$1" >/dev/null
  inside sh -c "ls -ld $CLUSTER/shared/$1/*" >/dev/null
  sync
}

# replan SETTINGS: starts afresh, with empty caches and a manager that knows nothing.
replan() {
  local node
  control daemon_stop manager
  sed -i '5,$d' "$MILLRACE_HOME/millrace.conf"
  echo "$1" >>"$MILLRACE_HOME/millrace.conf"
  rm -rf "$MILLRACE_HOME/manager"
  control daemon_start manager
  for node in "${NODES[@]}"; do
    await 60 on "$node" millrace cache evict --all >/dev/null
  done
  sync
}

queue_is_empty() { [[ -z $(inside squeue -h) ]]; }
drain() { until queue_is_empty; do sleep 1; done; }

# seconds COMMAND...
seconds() {
  local TIMEFORMAT=%R
  { time "$@" >/dev/null 2>>"$SCRATCH/errors"; } 2>&1 || ! cat "$SCRATCH/errors" >&2
}

CLUSTER_DELAY_US=500 cluster_start
# shellcheck disable=SC2034 # The parts use it.
shared=$CLUSTER/shared
for part in ${BENCH_PARTS:-queue peers scale submit}; do
  # shellcheck source=/dev/null
  source "$REPO/bench/ahead/$part.bash"
done
