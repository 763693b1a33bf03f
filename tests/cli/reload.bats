# SIGHUP, and the log.
# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/queue
load ../lib/api

# hang_up PART: waits until the log says that once more.
hang_up() {
  local before
  before=$(grep -c "$1" manager.log) || true
  kill -HUP "$MANAGER"
  await 30 has_said_more "$1" "$before"
  await 30 feed_field path
}
has_said_more() { (($(grep -c "$1" manager.log) > $2)); }

@test "SIGHUP takes a new configuration, and keeps the queue and the sessions" {
  scenario() {
    make_files fs 3 1K
    QUEUE='spare_mover = no' manage
    id=$(queued archive fs)
    token=$(session_token)
    sed -i 's/spare_mover = no//' home/millrace.conf
    configure 'dashboard { port = 7950 }'
    hang_up reloaded
    await 30 ticket_is "$id" "done"
    has "$(PORTAL=http://127.0.0.1:7950 portal "$token" /v1/queue)" " 200"
    manager_stop
  }
  sandboxed
}

@test "SIGHUP keeps the old configuration if the new is misspelt, has a bad policy, or cannot start" {
  scenario() {
    make_files fs 3 1K
    manage
    cp home/millrace.conf good.conf
    echo 'cleanup_rules {' >bad.conf
    for slip in 'queue { leese = 3s }' "policy { file = $T/bad.conf }" 'manager { listen = 192.0.2.1 }'; do
      { cat good.conf && echo "$slip"; } >home/millrace.conf
      export MILLRACE_HOME=$T/client
      install -D good.conf client/millrace.conf
      echo "manager { socket = $T/home/manager.sock }" >>client/millrace.conf
      hang_up "keeping the old configuration"
    done
    has "$(<manager.log)" "did you mean 'lease'?"
    has "$(<manager.log)" "bad.conf:"
    has "$(<manager.log)" 192.0.2.1
    lacks "$(<manager.log)" reloaded
    await 30 ticket_is "$(queued archive fs)" "done"
    manager_stop
  }
  sandboxed
}

@test "SIGHUP keeps the old configuration if its file has gone" {
  scenario() {
    manage
    mv home/millrace.conf away.conf
    kill -HUP "$MANAGER"
    await 30 grep -qE 'reloaded|keeping the old' manager.log
    has "$(<manager.log)" "$T/home/millrace.conf has gone"
    has "$(api /v1/queue)" " 200"
    manager_stop
  }
  sandboxed
}

@test "SIGHUP does not wait for a page that hangs on the file system" {
  scenario() {
    manage
    strace -f -p "$MANAGER" -o trace -P "$T/fs" -e trace=statfs -e inject=statfs:delay_enter=600s 2>strace.log &
    await 30 grep -q attached strace.log
    api /v1/overview &
    await 30 grep -q statfs trace
    kill -HUP "$MANAGER"
    await 30 grep -q 'work is still under way' manager.log
  }
  sandboxed
}

@test "in the journal each line starts with its priority, and elsewhere with the program's name" {
  scenario() {
    touch manager.log
    JOURNAL_STREAM=$(stat -c %d:%i manager.log) manage
    configure 'no such thing'
    kill -HUP "$MANAGER"
    await 30 grep -q '^<3>keeping the old' manager.log
    has "$(<manager.log)" "<6>manager is listening"
    equal "$(sed '/^<[346]>/d' manager.log)" ""
    JOURNAL_STREAM=$(stat -c %d:%i manager.log) refused "millraced: $T/home/millrace.conf:" millraced manager
  }
  sandboxed
}
