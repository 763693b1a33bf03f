# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/queue

figures() { millrace "$@" --json | jq -c '[.archived, .unchanged > 0, .deleted, .failed]'; }

@test "a tree archived through the queue is recovered whole, also after it has changed" {
  scenario() {
    make_awkward_tree fs
    make_files fs/many 300 1K
    head -c 20M /dev/urandom >fs/large
    manage pack_size=64K
    millrace archive -q
    equal "$(shown .rates.archive.requests)" "$(find fs -printf . | wc -c)"
    is_recoverable
    equal "$(millrace find -type f -state new)" ""
    local before
    before=$(packs)
    equal "$(figures archive)" "[0,true,0,0]"

    mv fs/many fs/moved
    mv fs/large fs/sub/large
    chmod 640 fs/private
    ln fs/script fs/sub/script
    rm fs/nothing fs/sub/deep/second
    equal "$(count archived archive)" 0
    equal "$(packs)" "$before"
    is_recoverable
    echo more >>fs/first
    equal "$(figures archive fs/first)" "[1,false,0,0]"
    rm -r fs/moved
    equal "$(figures archive fs/moved)" "[0,false,1,0]"
    millrace archive -q
    is_recoverable
    millrace undelete -q fs/moved
    equal "$(find fs/moved -type f | wc -l)" 300
    millrace verify -q
    refused "fs/missing: it does not exist" millrace archive fs/missing
    manager_stop
  }
  sandboxed
}

@test "after random changes, the queue's archive always equals the tree" {
  scenario() {
    manage pack_size=64K
    for round in 1 2 3 4; do
      python3 "$REPO/tests/lib/churn.py" "${QUEUE_SEED:-1}$round" 400 fs
      millrace archive -q
      is_recoverable
    done
  }
  sandboxed
}

@test "stubs are restored and copies removed through the queue, and failures are named" {
  scenario() {
    make_files fs/d 20 4K
    printf 'The first line\n' >fs/d/bad
    cp -a fs plain
    manage
    millrace archive -q
    spoil fs/d/bad
    millrace release -q --stubs fs
    refused "it is released, so the archive has its only copy" millrace remove fs/d/f00000
    refused "fs/d/bad: " millrace restore fs
    has "$(millrace queue --ticket 3)" "d/bad: "
    equal "$(ticket 3 moved) $(ticket 3 failed)" "20 1"
    diff -r -x bad plain fs
    equal "$(drafts fs)" ""
    equal "$(count removed remove fs/d/f0000*)" 10
    equal "$(state_of fs/d/f00003) $(state_of fs/d/f00013)" "new archived"
    rm fs/d/f00013
    equal "$(count removed remove fs/d/f00013)" 1
    manager_stop
  }
  sandboxed
}

@test "files that are renamed while they wait are still archived and restored" {
  scenario() {
    make_files fs/d 5 1K
    echo rotated | tee fs/log >fs/gone
    QUEUE='spare_mover = no' manage
    local id
    id=$(queued archive fs)
    mv fs/d fs/e
    mv fs/log fs/log.1
    echo fresh >fs/log
    rm fs/gone
    mover_start one
    await 30 ticket_is "$id" "done"
    equal "$(ticket "$id" moved) $(ticket "$id" failed)" "7 0"
    is_recoverable

    printf 'The first line\n' >fs/bad
    millrace archive -q
    spoil fs/bad
    millrace release -q --stubs fs
    millrace queue drain one
    (exec millrace restore --json fs) >result 2>said &
    await 30 shows '.depth == 8 and .open[0].state == "working"' true
    id=$(queued restore fs/e)
    mv fs/e fs/f
    millrace queue resume one
    exits_with 1 $!
    equal "$(jq -c '[.restored, .failed]' result) $(grep -c . said)" "[7,1] 1"
    equal "$(find fs -type l)" fs/bad
    await 30 ticket_is "$id" "done"
    equal "$(ticket "$id" 'failures[].error')" "it does not exist"
    manager_stop
  }
  sandboxed
}

@test "a removal that waits can be cancelled, and fails for a file that has moved" {
  scenario() {
    make_files fs/d 3 1K
    manage
    millrace archive -q
    hold_writers_lock
    local id
    id=$(queued remove fs/d)
    millrace cancel fs/d/f00000 >/dev/null
    mv fs/d/f00001 fs/moved
    kill "$WRITER"
    await 30 ticket_is "$id" "done"
    equal "$(state_of fs/d/f00000) $(state_of fs/d/f00002)" "archived new"
    has "$(millrace queue --ticket "$id")" "d/f00001: it was moved or deleted before its turn came"
  }
  sandboxed
}

@test "the many names of one file are recorded in one commit" {
  scenario() {
    mkdir fs
    echo linked >fs/0
    python3 -c 'import os; [os.link("fs/0", f"fs/{n}") for n in range(1, 50)]'
    manage
    equal "$(count archived archive) $(manifests | wc -l)" "1 2"
    is_recoverable
  }
  sandboxed
}

@test "files that find no room fail, and pause nothing" {
  scenario() {
    mkdir fs
    mount -t tmpfs -o size=2M small fs
    make_files fs/d 8 200K
    manage
    millrace archive -q
    millrace release -q --stubs fs
    mount -o remount,size=160K fs
    refused "No space left" millrace restore fs
    equal "$(ticket 2 failed) $(shown '.alerts | length') $(drafts fs)" "8 0 "
  }
  sandboxed
}

@test "a damaged copy is mended by a mover, and a pack that has moved is found again" {
  scenario() {
    make_files fs/junk 20 4K
    printf 'The first line\n' | tee plain >fs/kept
    QUEUE='spare_mover = no' manage keep=0 grace=0
    millrace archive -q --direct
    spoil fs/kept
    mv fs/kept away
    millrace verify -q 2>/dev/null || true
    mv away fs/kept
    mover_start one
    equal "$(count archived archive)" 1
    millrace verify -q
    millrace queue drain one

    make_files fs/junk 20 4K
    echo second | tee plain >fs/kept
    millrace archive -q --direct
    millrace release -q --stubs fs/kept
    local id was
    was=$(copy_of fs/kept) id=$(queued restore fs/kept)
    rm -r fs/junk
    millrace archive -q --direct
    millrace expire -q
    millrace expire -q
    [[ ! -e $was ]]
    millrace queue resume one
    await 30 ticket_is "$id" "done"
    cmp plain fs/kept
  }
  sandboxed
}

@test "duplicates merge, the queue says who waits, and it outlives kill -9" {
  scenario() {
    make_files fs/d 50 1K
    QUEUE='spare_mover = no' manage
    local first second
    first=$(queued archive fs/d) second=$(queued archive fs/d/f00007)
    equal "$(shown '[.depth, .bytes, .tickets, .users[0].uid] | join(" ")')" "51 51200 2 0"
    manager_kill
    manager_start
    [[ $(millrace queue) =~ "51 requests queued, 0 running, 50.0 KiB; the oldest has waited".*TICKET.*root.*archive.*"$T/fs/d" ]]
    equal "$(head -n 2 <(millrace queue --watch --json || true) | jq .depth | xargs)" "51 51"
    mover_start one
    await 30 shows .tickets 0
    equal $(($(ticket "$first" moved) + $(ticket "$second" moved))) 50
    equal "$(packs | xargs -n 1 tar -tf | wc -l)" 50
  }
  sandboxed
}

@test "cancel and an interrupt stop a copy that is under way, and nothing of it is committed" {
  scenario() {
    mkdir fs
    head -c 30M /dev/urandom >fs/slow
    CONFIGURE='mover { bandwidth = 10K }' manage
    (exec millrace archive fs/slow) 2>said &
    await 30 shows .running 1
    equal "$(millrace cancel fs)" "cancelled in 1 ticket"
    shows .depth 0
    exits_with 1 $!
    has "$(<said)" "it was cancelled"
    await 10 shows '.movers[0].leases' 0
    refused "nothing of that is queued" millrace cancel fs

    (exec millrace archive fs/slow) &
    await 30 shows .running 1
    kill $!
    exits_with 143 $!
    await 10 ticket_is 2 cancelled
    equal "$(state_of fs/slow)" new
    await 10 shows '.movers[0].leases' 0
    equal "$(find ark -path '*packs*' -type f)" ""
    manager_stop
  }
  sandboxed
}

@test "a full archive pauses archiving with one alert, restores go on, and room ends the pause" {
  scenario() {
    mkdir -p ark fs
    mount -t tmpfs -o size=1M small ark
    echo kept >fs/kept
    # shellcheck disable=SC2016 # It is a script.
    printf '#!/bin/sh\necho "$1" >>"%s/alerts"\n' "$T" >alert
    chmod +x alert
    QUEUE="alert_command = $T/alert" manage
    millrace archive -q
    millrace release -q --stubs fs/kept
    make_files fs/d 4 1M
    millrace archive -q 2>said &
    await 30 test -s alerts
    millrace restore -q fs/kept
    equal "$(<fs/kept)" kept
    has "$(millrace queue)" "ALERT: archiving to archive 1 is paused: no room for $T/ark"
    sleep 1.5
    mount -o remount,size=20M ark
    wait $!
    has "$(<said)" "waiting: archiving to archive 1 is paused"
    equal "$(wc -l <alerts) $(grep -c alert: manager.log) $(shown '.alerts | length')" "1 1 0"
    is_recoverable

    mv ark/millrace-archive label
    touch fs/new
    local id
    id=$(millrace archive --no-wait --json | jq .ticket)
    await 30 shows '.alerts | length' 1
    mv label ark/millrace-archive
    await 30 ticket_is "$id" "done"
    equal "$(state_of fs/new) $(shown '.alerts | length')" "archived 0"
  }
  sandboxed
}

@test "release and restore need not wait for a long archive" {
  scenario() {
    mkdir fs
    echo old >fs/old
    start
    millrace archive -q
    head -c 30M /dev/urandom >fs/slow
    CONFIGURE='mover { bandwidth = 10K; slots = 1 }' manage
    queued archive fs/slow >/dev/null
    await 30 shows .running 1
    equal "$(count released release --stubs fs/old)" 1
    await 30 ticket_is "$(queued restore fs/old)" "done"
    equal "$(<fs/old)" old
    shows .running 1
  }
  sandboxed
}

@test "ordinary users act on and see only their own files" {
  scenario() {
    # shellcheck disable=SC2034 # The helpers use it.
    USER_ID=$(id -u nobody)
    mkdir -p fs/mixed fs/closed
    echo theirs | tee fs/mixed/theirs fs/closed/secret >fs/mixed/reused
    chmod 700 fs/closed
    QUEUE='spare_mover = no' manage
    millrace archive -q --direct fs/mixed/reused
    rm fs/mixed/reused
    echo mine | tee fs/mixed/reused >fs/mixed/mine
    give_to_user fs/mixed/mine fs/mixed/reused
    local roots
    roots=$(queued archive fs/closed)
    equal "$(RUNNER=user shown '[.depth, .open, .users, .movers] | tojson')" "[0,[],[],[]]"
    refused "there is no ticket $roots" user millrace queue --ticket "$roots"
    refused "nothing of that is queued for you" user millrace cancel --ticket "$roots"
    refused "nothing of that is queued for you" user millrace cancel fs
    refused "only root may ask for urgency" user millrace restore --urgent fs
    millrace cancel --ticket "$roots" >/dev/null

    echo mine >fs/mixed/swapped
    give_to_user fs/mixed/swapped
    local id
    id=$(RUNNER=user queued archive fs/mixed/swapped)
    echo theirs >fs/swap
    mv fs/swap fs/mixed/swapped
    mover_start one
    await 30 ticket_is "$id" "done"
    equal "$(state_of fs/mixed/swapped)" new
    refused "only root and SlurmUser" user millrace queue drain one
    equal "$(RUNNER=user count archived archive fs)" 2
    equal "$(state_of fs/mixed/theirs fs/closed)" new
    millrace archive -q
    millrace release -q --stubs fs
    equal "$(RUNNER=user count restored restore fs)" 2
    [[ -L fs/mixed/theirs && -L fs/closed/secret && $(<fs/mixed/mine) == mine ]]
    for path in closed/secret closed/missing; do
      for verb in archive restore remove; do
        id=$(user bash -c "$(declare -f api); api /v1/tickets -d '{\"verb\":\"$verb\",\"paths\":[\"$path\"]}'" | jq -s '.[0].id')
        await 30 ticket_is "$id" "done"
        equal "$(ticket "$id" 'failures[].error') $(ticket "$id" unchanged)" "you may not read it 0"
      done
    done
    local earlier
    equal "$(RUNNER=user count removed remove fs)" 2
    equal "$(state_of fs/mixed/theirs)" released
    rm fs/mixed/reused
    earlier=$(millrace undelete -q fs/mixed/reused && cat fs/mixed/reused)
    equal "$earlier" theirs
  }
  sandboxed
}

@test "a user who stops the process that acts for them fails only their own ticket" {
  scenario() {
    USER_ID=$(id -u nobody)
    mkdir -p fs/d{1..3000}
    manage
    local id=0 worker
    # A stop can come too late, when the walk has asked its last question.
    until ((id > 0)) && [[ $(ticket "$id" problem) == *"the process that acts for uid $USER_ID was stopped"* ]]; do
      ((id < 20))
      id=$(user millrace restore --no-wait --json fs | jq .ticket)
      until worker=$(pgrep -u nobody -P "$MANAGER") || has_been_walked "$id"; do :; done
      [[ -z $worker ]] || user kill -STOP "$worker" || true
      await 30 ticket_is "$id" "done"
    done
  }
  sandboxed
}

@test "a site can keep users from removing copies, and a user is told when the manager is away" {
  scenario() {
    mkdir fs
    give_to_user fs
    QUEUE='users_may_remove = no' manage
    refused "only root may remove copies here" user millrace remove fs
    refused "this is for the archive's owner" user millrace state fs
    refused "this is for the archive's owner" user millrace undelete fs
    manager_kill
    refused "the manager: " user millrace archive fs
    touch fs/new
    equal "$(count archived archive)" 1
  }
  sandboxed
}

@test "requests that make no sense are refused, each with its cause" {
  scenario() {
    mkdir fs
    touch fs/a
    QUEUE='spare_mover = no' LEASE=1m manage
    has "$(api /v1/tickets -d '{"verb":')" 'malformed JSON'
    has "$(api /v1/tickets -d '[]')" 'expected a JSON object'
    has "$(api /v1/tickets -d '{"paths":["a"]}')" 'needs a \"verb\"'
    has "$(api /v1/tickets -d '{"verb":"archive"}')" 'either paths or files'
    has "$(api /v1/tickets -d '{"verb":"archive","paths":["../etc"]}')" 'not a plain path'
    has "$(api /v1/tickets -d '{"verb":"archive","files":[["/etc/passwd","1:1",1]]}')" 'not a plain path'
    has "$(api /v1/tickets -d '{"verb":"archive","urgency":"job","paths":["a"]}')" 'cannot have the urgency'
    has "$(api /v1/tickets -d '{"verb":"archive","archive_id":9,"paths":["a"]}')" ' 400'
    has "$(api /v1/tickets -d '{"verb":"archive","tree":"/other","paths":["a"]}')" 'does not serve /other'
    has "$(api /v1/tickets/x)" 'must be a number'
    has "$(api /v1/queue/cancel -d '{}')" 'name a ticket'
    queued archive fs >/dev/null
    has "$(jq -n '{paths: [range(200) | "\(.)/" + "d/" * 500 + "f"]}' | api /v1/queue/cancel -d @-)" '128 KiB in all'
    millrace cancel fs >/dev/null
    has "$(api /v1/leases -d '{}')" 'must be an object with a name'
    has "$(api /v1/leases -d '{"mover":{"name":"m","slots":1}}')" "is not the manager's"
    has "$(api /v1/leases/0123456789abcdef -d '{}')" 'has expired or was cancelled'
    has "$(head -c 9M /dev/zero | api /v1/tickets --data-binary @-)" 'at most 8.0 MiB'
    has "$(curl -s -w ' %{http_code}' http://127.0.0.1:7940/v1/queue)" ' 401'
    shows .tickets 0
    manager_stop
  }
  sandboxed
}

@test "a reader that a gate holds is shown as waiting" {
  need_images ext4
  scenario() {
    mkdir fs tape
    make_image ext4 image
    millrace-gate mount "$DEVICE" fs
    # shellcheck disable=SC2016 # It is a script.
    printf '#!/bin/sh\ncd "%s"\nwhile [ -e stall ]; do sleep 0.02; done\nexec cp "tape/$1" "$2"\n' "$T" >fetcher
    chmod +x fetcher
    mapfile -t settings < <(command_settings | grep -v ^get_)
    export TMPDIR=$T
    ARCHIVE_URL=command: manage "${settings[@]}" "get_command=$T/fetcher {key} {file}" "index_url=$T/manifests"
    head -c 100K /dev/urandom | tee plain fs/other >fs/wanted
    ln fs/other fs/link
    millrace archive -q
    millrace release -q fs
    equal "$(count restored restore fs/other fs/link)" 1
    cmp plain fs/other
    touch stall
    cmp plain fs/wanted &
    await 30 shows '.urgencies.blocked.depth' 1
    [[ $(millrace queue) =~ "a blocked process".*wanted ]]
    rm stall
    wait $!
    await 10 shows .depth 0
  }
  sandboxed
}
