# What the suites and the benchmark of the feed share. A manager marks the file system that it
# manages, so it runs only in a sandbox, on one that was made there. It is started and
# asked through $RUNNER, if that is set.

# shellcheck source=tests/lib/gated.bash
source "${BASH_SOURCE[0]%/*}/gated.bash"

# mount_image TYPE SIZE DIR: makes and mounts a file system, and sets DEVICE.
mount_image() {
  make_image "$1" "$3.image" "$2"
  mkdir -p "$3"
  mount "$DEVICE" "$3"
}

# Starts one, with its id in $MANAGER and its log in manager.log.
manager_start() {
  ${RUNNER:-} millraced manager >>manager.log 2>&1 &
  MANAGER=$!
  await 30 manager_has_started
  kill -0 "$MANAGER"
}
manager_has_started() { feed_field path >/dev/null || ! kill -0 "$MANAGER"; }

manager_stop() {
  kill "$MANAGER"
  wait "$MANAGER"
}

manager_kill() {
  kill -KILL "$MANAGER"
  wait "$MANAGER" 2>/dev/null || true
}

# feed_field NAME: one field of what the manager says.
feed_field() {
  local status
  status=$(${RUNNER:-} millrace feed --json) || [[ $status ]] || return
  jq -r ".$1" <<<"$status"
}
feed_says() { [[ $(feed_field "$1") == "$2" ]]; }
catch_up() { timeout 60 millrace feed --wait >/dev/null; }

# Blocks are left out, as a file system allots and frees them later, with no event.
catalog_summary() {
  millrace find -printf '%p %y %i %n %m %U %s %T@ %C@ %l\n'
  millrace du -b
  millrace report --by user --csv | cut -d , -f 1-3
}

# The catalog says what a first scan into another does.
same_as_fresh_scan() {
  local fresh
  fresh=$(mktemp -d "$PWD/fresh.XXXXXX")
  cp "$MILLRACE_HOME/millrace.conf" "$fresh"
  MILLRACE_HOME=$fresh millrace scan -q
  diff -a <(MILLRACE_HOME=$fresh catalog_summary) <(catalog_summary)
}
