# The set-up of the suites of the queue: a manager with a tree in ./fs, and movers.

# shellcheck source=tests/lib/scenario.bash
source "${BASH_SOURCE[0]%/*}/scenario.bash"

# manage [ARCHIVE_SETTING...]: QUEUE has more settings for the queue, and CONFIGURE other blocks.
# A short LEASE also ends when a process stalls, so it is only for tests of leases that run out.
manage() {
  start "$@"
  chmod 755 home
  chmod 644 home/millrace.conf
  configure "feed { follow = no; scan_interval = 0; rescan_interval = 0 }
queue { lease = ${LEASE:-15s}; ${QUEUE:-} }
${CONFIGURE:-}"
  manager_start
}

# shown FILTER: a part of what `millrace queue` says.
shown() { ${RUNNER:-} millrace queue --json | jq -r "$1"; }
shows() { [[ $(shown "$1") == "$2" ]]; }
ticket() { ${RUNNER:-} millrace queue --ticket "$1" --json | jq -r ".$2"; }
ticket_is() { [[ $(ticket "$1" state) == "$2" ]]; }

# queued VERB ARGUMENT...: prints the ticket's id once it has been walked.
queued() {
  local id
  id=$(${RUNNER:-} millrace "$@" --no-wait --json | jq .ticket)
  await 30 has_been_walked "$id"
  echo "$id"
}
has_been_walked() { [[ $(ticket "$1" state) != @(new|walking) ]]; }

# mover_start NAME [SETTINGS]: with its id in $MOVER, and its log in NAME.log.
mover_start() {
  { cat home/millrace.conf && echo "mover { ${2:-} }"; } >"$1.conf"
  millraced -c "$1.conf" --name "$1" mover >>"$1.log" 2>&1 &
  # shellcheck disable=SC2034 # The tests use it.
  MOVER=$!
  await 30 mover_has "$1" '.slots > 0'
}
mover_has() { shows "any(.movers[]; .name == \"$1\" and $2)" true; }

api() { curl -s -w ' %{http_code}' --unix-socket home/manager.sock "${@:2}" "http://manager$1"; }

# exits_with STATUS PID
exits_with() {
  local status=0
  wait "$2" || status=$?
  equal "$status" "$1"
}

# Archives fs/slow directly, for minutes, as the process $WRITER.
hold_writers_lock() {
  head -c 1M /dev/urandom >fs/slow
  (exec millrace archive --bandwidth 1K fs/slow) &
  WRITER=$!
  await 30 is_writing
}
is_writing() { [[ $(readlink "/proc/$WRITER"/fd/*) == *fs/slow* ]]; }
