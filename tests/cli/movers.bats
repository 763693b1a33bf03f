# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/queue

is_busy() { mover_has "$1" '.leases > 0'; }
stored_twice() { packs | xargs -n 1 tar -tf | sort | uniq -d; }

@test "the work is shared by capacity, and a drained mover gets none" {
  scenario() {
    make_files fs/d 40 256K
    LEASE=10s QUEUE='spare_mover = no' manage pack_size=256K
    mover_start slow 'slots = 1; bandwidth = 64K'
    local slow=$MOVER id
    id=$(queued archive fs)
    await 30 is_busy slow
    mover_start fast
    millrace queue drain slow
    mover_has slow '.is_drained and .leases == 0'
    await 60 ticket_is "$id" "done"
    is_recoverable
    equal "$(stored_twice)" ""
    kill "$MOVER"
    wait "$MOVER"
    mover_has fast true && false
    echo new >fs/new
    id=$(queued archive fs/new)
    sleep 0.3
    equal "$(shown .running) $(ticket "$id" state)" "0 working"
    millrace queue resume slow
    await 30 ticket_is "$id" "done"
    refused "there is no mover fast" millrace queue drain fast
    kill "$slow"
    wait "$slow"
    manager_stop
  }
  sandboxed
}

@test "a dead mover's work goes to the spare" {
  scenario() {
    make_files fs/d 3 1M
    LEASE=2s manage
    mover_start doomed 'bandwidth = 10K'
    millrace archive -q &
    local command=$!
    await 30 is_busy doomed
    kill -KILL "$MOVER"
    wait "$command"
    has "$(<manager.log)" "mover doomed has not renewed a lease"
    is_recoverable
  }
  sandboxed
}

@test "a mover that wakes after its lease has gone commits nothing" {
  scenario() {
    mkdir fs
    head -c 500K /dev/urandom >fs/file
    LEASE=2s QUEUE='spare_mover = no' manage
    mover_start stale 'bandwidth = 100K'
    local stale=$MOVER id manifests
    id=$(queued archive fs)
    await 30 is_busy stale
    kill -STOP "$stale"
    mover_start fresh
    await 30 ticket_is "$id" "done"
    manifests=$(manifests)
    kill -CONT "$stale"
    await 30 mover_has stale '.leases == 0'
    millrace queue drain fresh
    equal "$(manifests) $(ticket "$id" moved)" "$manifests 1"

    millrace release -q --stubs fs
    id=$(queued restore fs)
    await 30 has_draft
    kill -STOP "$stale"
    millrace queue resume fresh
    await 30 ticket_is "$id" "done"
    equal "$(drafts fs)" ""
    echo newer >fs/file
    kill -CONT "$stale"
    kill "$stale"
    wait "$stale"
    equal "$(<fs/file) $(drafts fs)" "newer "
  }
  has_draft() { [[ $(drafts fs) ]]; }
  sandboxed
}

@test "a mover goes on through kill -9 of the manager, and so does the command" {
  scenario() {
    make_files fs/d 3 250K
    LEASE=30s QUEUE='spare_mover = no' manage
    mover_start one 'bandwidth = 150K'
    millrace archive --json >result 2>said &
    local command=$!
    await 30 is_busy one
    manager_kill
    manager_start
    wait "$command"
    equal "$(jq .archived result) $(packs | wc -l)" "3 1"
    is_recoverable
  }
  sandboxed
}

@test "what a mover has read does not follow a newer version that was archived meanwhile" {
  scenario() {
    mkdir fs
    head -c 500K /dev/urandom >fs/log
    LEASE=1m QUEUE='spare_mover = no' manage
    mover_start one 'bandwidth = 100K'
    local id
    id=$(queued archive fs)
    await 30 is_busy one
    manager_kill
    await 30 has_pack
    {
      echo newer >&4
      millrace archive -q --direct
    } 4>fs/log
    manager_start
    await 30 ticket_is "$id" "done"
    is_recoverable
  }
  has_pack() { [[ $(find ark -path '*/packs/*' -type f ! -name '.*') ]]; }
  sandboxed
}

@test "a report waits while another has the writer's lock, and restores go on meanwhile" {
  scenario() {
    mkdir fs
    echo old >fs/old
    LEASE=2s QUEUE='spare_mover = no' manage
    millrace archive -q --direct
    millrace release -q --stubs fs
    echo new >fs/new
    local id
    id=$(queued archive fs/new)
    hold_writers_lock
    mover_start one 'slots = 1'
    await 30 is_busy one
    millrace restore -q fs/old
    equal "$(<fs/old) $(ticket "$id" state)" "old working"
    kill "$WRITER"
    await 30 ticket_is "$id" "done"
    equal "$(state_of fs/new)" archived
  }
  sandboxed
}

@test "a mover that sees another tree or archive gets nothing done, and holds nobody up" {
  scenario() {
    make_files fs/d 3 1K
    manage
    mkdir empty
    sed "s|$T/fs|$T/empty|" home/millrace.conf >astray.conf
    millraced -c astray.conf --name astray mover 2>astray.log &
    await 30 grep -q "the mover's $T/fs is not the manager's" astray.log
    equal "$(count archived archive)" 3

    cp -a ark copy
    sed "s|$T/ark|$T/copy|" home/millrace.conf >copy.conf
    millraced -c copy.conf --name copy mover 2>copy.log &
    await 30 mover_has copy true
    echo new >fs/new
    local id
    id=$(queued archive fs/new)
    await 30 shows '.alerts | length' 1
    has "$(shown '.alerts[0].text')" "a mover's pack cannot be found"
    equal "$(state_of fs/new)" new
    mover_start sound
    await 30 ticket_is "$id" "done"
    millrace verify -q
  }
  sandboxed
}
