# For suites whose tests run a manager. Each test defines `scenario`, and calls `sandboxed`.

# shellcheck source=tests/lib/archive.bash
source "${BASH_SOURCE[0]%/*}/archive.bash"
# shellcheck source=tests/lib/feed.bash
source "${BASH_SOURCE[0]%/*}/feed.bash"
export LC_ALL=C

# need_images TYPE
need_images() {
  local obstacle
  obstacle=$(image_obstacle "$1")
  [[ -z $obstacle ]] || skip "$obstacle"
}

explain_failure() {
  echo "failed: $1"
  [[ ! -e manager.log ]] || tail -n 30 manager.log
}

# Looking for leaks takes longer than most commands do, so only the manager has that done.
millrace() { ASAN_OPTIONS+=:detect_leaks=0 command millrace "$@"; }

# sandboxed [ARGUMENT...]: runs `scenario` in namespaces of its own, with which all it starts ends.
sandboxed() {
  need_sandbox
  declare -f >"$T/functions"
  (T=$T sandbox_exec bash -Eeo pipefail -c 'source functions; trap "explain_failure \"\$BASH_COMMAND\"" ERR
    GLUSTER_PORT=24900 USER_ID=$0 TEAM_ID=$0; sandbox_prepare; scenario "$@"' "$USER_ID" "$@") 3>&-
}

# configure TEXT: adds to the configuration.
configure() { echo "$1" >>"$MILLRACE_HOME/millrace.conf"; }

# refused PART COMMAND...: it fails, and says so.
refused() {
  local output
  if output=$("${@:2}" 2>&1); then
    echo "did not fail: ${*:2}"
    return 1
  fi
  has "$output" "$1"
}
