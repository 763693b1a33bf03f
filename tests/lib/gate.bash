# The set-up of the suites that release files in place. A test defines `scenario`, and `gated` runs
# it in namespaces of its own, with a new file system at ./fs and its archive in ./ark.

# shellcheck source=tests/lib/archive.bash
source "${BASH_SOURCE[0]%/*}/archive.bash"
# shellcheck source=tests/lib/gated.bash
source "${BASH_SOURCE[0]%/*}/gated.bash"

# gated TYPE [GATE_OPTION...]; SETTINGS has the archive's.
gated() {
  local obstacle
  obstacle=$(image_obstacle "$1")
  [[ -z $obstacle ]] || skip "$obstacle"
  chown 0:0 "$T"
  {
    declare -f
    declare -p T USER_ID TEAM_ID
    declare -p SETTINGS 2>/dev/null || true
    echo 'enter_gated "$@"'
  } >scenario.bash
  # The first process only waits, so that orphans are reaped.
  unshare --mount --pid --fork --kill-child --mount-proc bash -c 'bash scenario.bash "$@"; exit' - "$@" 3>&-
}

enter_gated() {
  set -eE -o pipefail
  trap 'echo "failed: $BASH_COMMAND" >&2; cat /run/millrace-gate/*.log >&2' ERR
  # Looking for leaks takes longer than most of these commands do.
  [[ -n ${FINDS_LEAKS:-} ]] || ASAN_OPTIONS+=:detect_leaks=0
  mount -t tmpfs -o mode=755 scratch /run
  mkdir fs images
  mount -t tmpfs scratch images
  make_image "$1" images/disk
  millrace-gate "${@:2}" mount "$DEVICE" fs
  rmdir fs/lost+found 2>/dev/null || true
  start "${SETTINGS[@]}"
  scenario "$@"
}

# fails TEXT COMMAND...: it must fail, and say that.
fails() {
  local output status=0
  output=$("${@:2}" 2>&1) || status=$?
  ((status != 0 && status != 99)) || ! echo "status $status from ${*:2}: $output"
  has "$output" "$1"
}

# put NAME SIZE: the same random bytes in ./fs and in ./plain.
put() {
  mkdir -p "$(dirname "plain/$1")" "$(dirname "fs/$1")"
  head -c "$2" /dev/urandom | tee "plain/$1" >"fs/$1"
}

release_all() { millrace archive -q && millrace release -q fs; }
is_intact() { cmp "plain/$1" "fs/$1"; }
has_marker() { getfattr -n trusted.millrace "$1" &>/dev/null; }
is_whole() { ! has_marker "$1"; }
is_empty_shell() { has_marker "$1" && equal "$(stat -c %b "$1")" 0; }
gate_log() { cat /run/millrace-gate/*.log; }
gate_tool() { /usr/bin/python3 "$REPO/tests/lib/gate_tool.py" "$@"; }
has_pre_access() { grep -qE '^fanotify ino:.* mask:110000 ' "/proc/$(gate_pid)/fdinfo/"*; }

# What a reader is told when a restore fails: EIO, or on older kernels EPERM.
refusal() { if has_pre_access; then echo "Input/output error"; else echo "Operation not permitted"; fi; }

unmount() {
  umount fs
  await 10 no_gate
}

# Settings of a store that logs each read in ./gets, and holds it up while ./stall exists.
slow_store() {
  # shellcheck disable=SC2016 # It is a script.
  printf '%s\n' '#!/bin/sh' "cd '$T'" 'case $1 in packs/*) echo "$1" >>gets
    while [ -e stall ]; do sleep 0.02; done ;; esac' 'exec cp "tape/$1" "$2"' >./get
  chmod +x get
  mkdir tape spool
  mapfile -t SETTINGS < <(command_settings | grep -v ^get_)
  SETTINGS+=("get_command=$T/get {key} {file}" "index_url=$T/manifests")
  export ARCHIVE_URL=command: TMPDIR=$T/spool
}

gets() { wc -l <gets; }
has_gets() { (($(gets) >= $1)); }
