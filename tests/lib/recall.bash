# What the suites share whose cluster has an archive. $W is the managed file system. Its "tape" logs
# each pack that is read or written in $T/moves, and holds that up while $T/stall exists.

# shellcheck source=tests/lib/ahead.bash
source "${BASH_SOURCE[0]%/*}/ahead.bash"

# hsm VERB...: as root, in $W.
hsm() { inside env --chdir="$W" millrace "$@"; }

manage() {
  local settings=("put_command=$T/tape.sh {key} {file} '$T/tape/{key}'" "index_url=$T/manifests"
    "get_command=$T/tape.sh {key} '$T/tape/{key}' {file}" "remove_command=rm '$T/tape/{key}'"
    "list_command=find '$T/tape' -type f -printf '%s %P\\n'")
  mkdir tape
  # shellcheck disable=SC2016 # It is a script.
  printf '%s\n' '#!/bin/sh' "cd '$T'" 'case $1 in packs/*) echo "$(hostname) $1" >>moves
    while [ -e stall ] || [ -e "stall-$(hostname)" ]; do sleep 0.05; done ;; esac' \
    'exec install -D -m 600 "$2" "$3"' | install -m 755 /dev/stdin tape.sh
  control daemon_stop manager
  configure catalog "file = $TOP/state-${T##*.}/catalog.db"
  configure manager "state_directory = $TOP/state-${T##*.}/manager"
  configure queue "lease = 2s"
  configure planner "interval = 300ms; settle = 1s"
  hsm init "$W" --archive command: "${settings[@]/#/--set=}" >/dev/null
  control daemon_start manager
}

# put_away PATH...: archives and releases each, so that each has packs of its own.
put_away() {
  local path
  for path in "$@"; do
    hsm archive -q "$path"
  done
  hsm release -q --stubs "$@"
  : >moves
}

stubs_in() { find "$CLUSTER/brick/${W##*/}/$1" -type l -printf '%P\n' | sort | xargs; }
has_moves() { (($(grep -c "^${2:-}" moves) >= $1)); }
comment() { inside squeue -h -t all -j "${1:-$JOB}" -o %k; }
is_noted() { [[ $(comment "${2:-}") == *"$1"* ]]; }
queue() { hsm queue --json | jq -rc "$1"; }
is_queue() { [[ $(queue "$1") == "$2" ]]; }

# start_mover NODE: its process id is then in $T/mover-NODE.
start_mover() {
  on "$1" bash -c 'echo $$ >"$0"; TMPDIR=${0%/*} exec millraced mover' "$T/mover-$1" >>"$CLUSTER/log/node-mover-$1.out" 2>&1 3>&- &
  await 30 has_mover "$1"
}
has_mover() { [[ " $(queue '[.movers[].name] | join(" ")') " == *" $1"* ]]; }

teardown() {
  local file
  rm -f "$T"/stall*
  for file in "$T"/mover-*; do
    [[ ! -e $file ]] || inside kill -KILL "$(<"$file")" 2>/dev/null || true
  done
  cluster_teardown
}
