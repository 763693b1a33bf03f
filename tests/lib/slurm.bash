# The set-up of the suites that run on the test cluster. Each file gets a cluster of its own.

# shellcheck source=tests/lib/common.bash
source "${BASH_SOURCE[0]%/*}/common.bash"
# shellcheck source=tests/lib/cluster.bash
source "${BASH_SOURCE[0]%/*}/cluster.bash"

setup_file() {
  make_top
  install -m 755 "$REPO/tests/lib/whence.bash" "$TOP/bin/whence"
  export CLUSTER=$TOP/cluster OBSTACLE
  # A suite may have found an obstacle of its own.
  OBSTACLE=${SUITE_OBSTACLE:-$(sandbox_obstacle)}
  [[ -n $OBSTACLE ]] || cluster_start
}

teardown_file() {
  cluster_stop
  remove_tree "$TOP"
}

# Each test works in a new directory $W on the shared file system, which alice and bob can write to,
# and signals its jobs through $T, which every node sees directly.
setup() {
  [[ -z $OBSTACLE ]] || skip "$OBSTACLE"
  T=$(mktemp -d "$TOP/t.XXXXXX")
  chmod 777 "$T"
  cd "$T" || return
  W=$CLUSTER/shared/${T##*/}
  inside install -d -m 777 "$W"
  export T W PAUSE="touch $T/ready; while [ ! -e $T/go ]; do sleep 0.1; done"
}

teardown() { cluster_teardown; }

cluster_teardown() {
  [[ -z $OBSTACLE ]] || return 0
  [[ -n ${BATS_TEST_COMPLETED:-} ]] || {
    inside sh -c "squeue -t all; tail -n 20 $W/*.out; millrace jobs --limit 3 --json | jq -c .jobs[]"
    tail -n 10 "$CLUSTER"/log/{manager,node-*}.out "$CLUSTER/state/slurmctld.log"
  } || true
  touch "$T/go"
  unconfigure
  # What a test has put aside in order to change the hooks.
  [[ ! -e $T/usual.lua ]] || cp "$T/usual.lua" "$CLUSTER/etc/burst_buffer.lua"
  control daemons_revive
  inside sh -c 'for partition in $(sinfo -h -o %R); do scancel --full --partition "$partition" --hurry; done'
  await 30 queue_is_empty
  no_sanitizer_reports
}

queue_is_empty() { [[ -z $(inside squeue -h) ]]; }

# alice SCRIPT, bob SCRIPT: runs shell text as that user in $W, on the controller.
alice() { as alice env --chdir="$W" bash -ec "$1"; }
bob() { as bob env --chdir="$W" bash -ec "$1"; }

# submit USER [SBATCH OPTION...] <<<SCRIPT: sets $JOB. What sbatch said is in $T/said.
submit() {
  local script
  script=$(mktemp "$T/job.XXXXXX")
  { echo '#!/bin/bash' && cat; } >"$script"
  chmod 644 "$script"
  JOB=$(as "$1" env --chdir="$W" sbatch --parsable "${@:2}" "$script" 2>"$T/said")
}

state() { inside squeue -h -t all -j "$1" -o %T | sort -u; }
is_state() { [[ $(state "$1") == "$2" ]]; }
has_ended() { [[ $(state "$1") =~ ^(COMPLETED|FAILED|CANCELLED|PREEMPTED)$ ]]; }

# shared FILE: its content as the file server has it.
shared() { cat "$CLUSTER/brick/${W##*/}/$1"; }
is_shared() { [[ -e $CLUSTER/brick/${W##*/}/$1 ]]; }

# finish [ID]: waits for the job, and sets $OUT to its output.
finish() {
  await 60 has_ended "${1:-$JOB}"
  OUT=$(shared "slurm-${1:-$JOB}.out")
  export OUT
}

# job USER [SBATCH OPTION...] <<<SCRIPT
job() {
  submit "$@"
  finish "$JOB"
}

# make_input: the file data/file in $W, which a job reads with `whence data/file`.
make_input() { alice 'mkdir data; echo input >data/file'; }

# block, unblock [NODE]: makes write-back into $W/out fail, and lets it succeed.
block() { inside chmod 555 "$W/out" && sleep 1.1; }
unblock() {
  inside chmod 755 "$W/out"
  on "${1:-n1}" millrace cache flush
}

# report FILTER: applies jq to the latest run of $JOB.
report() { inside millrace jobs --json "$JOB" | jq -rc ".jobs[-1] | $1"; }
is_reported() { [[ $(report "$1") == "$2" ]]; }

# configure BLOCK SETTINGS: adds settings for the processes that start from now on.
configure() { echo "$1 { $2 }" >>"$CLUSTER/millrace/millrace.conf"; }
unconfigure() { sed -i '5,$d' "$CLUSTER/millrace/millrace.conf"; }
