# shellcheck shell=sh
# What every role, set-up script and test step can call.

# lab_await SECONDS COMMAND...: waits for the command to succeed.
lab_await() {
  read -r lab_now </proc/uptime
  lab_end=$((${lab_now%%.*} + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    read -r lab_now </proc/uptime
    if [ "${lab_now%%.*}" -gt "$lab_end" ]; then
      "$@" || lab_fail "gave up waiting for: $*"
      return
    fi
    sleep 0.1
  done
}

lab_fail() {
  echo "$*" >&2
  exit 1
}

lab_lookup() {
  while read -r lab_kind lab_name lab_value; do
    [ "$lab_kind $lab_name" != "$1 $2" ] || printf '%s\n' "$lab_value"
  done <<FACTS
$LAB_FACTS
FACTS
}

# These print one answer to a line.
lab_address() { lab_lookup address "$1"; }       # NODE
lab_group() { lab_lookup group "$1"; }           # GROUP: its nodes
lab_role() { lab_lookup role "$1"; }             # ROLE: the nodes that have it
lab_setting() { lab_lookup setting "$1/$2/$3"; } # NODE ROLE KEY

# lab_interpret TEXT: runs a script with the program that its first line names.
lab_interpret() {
  lab_file=$(mktemp)
  trap 'rm -f "$lab_file"' EXIT
  printf %s "$1" >"$lab_file"
  read -r lab_line <"$lab_file" || true
  ${lab_line#??} "$lab_file"
}
