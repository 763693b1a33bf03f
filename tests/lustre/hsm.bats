#!/usr/bin/env bats
# millraced as Lustre's copytool, driven by lfs and by plain reads.

load ../lib/lustre_hsm
load ../lib/s3

teardown() {
  s3_stop
  lustre_teardown
}

@test "lfs archives, releases and removes, and a plain read restores" {
  manage compress=yes
  head -c 3M /dev/urandom >big
  cp big "$TREE/big"
  touch -d '2001-02-03 04:05:06' "$TREE/big"
  : >"$TREE/empty"
  shelve "$TREE"/{big,empty}
  equal "$(hsm_flags "$TREE/big")" 'released exists archived'
  equal "$(state_of "$TREE/big")" released
  cmp big "$TREE2/big"
  cmp /dev/null "$TREE2/empty"
  equal "$(hsm_flags "$TREE/big")" 'exists archived'
  equal "$(date -r "$TREE/big" +%F)" 2001-02-03

  echo more | tee -a big >>"$TREE/big"
  await_hsm_flags "$TREE/big" 'exists dirty archived'
  shelve "$TREE/big"
  lfs hsm_restore "$TREE/big"
  await_hsm_flags "$TREE/big" 'exists archived'
  cmp big "$TREE/big"
  lfs hsm_release "$TREE/big"
  truncate -s 1000 big "$TREE/big"
  cmp big "$TREE2/big"

  lfs hsm_remove "$TREE/big"
  await_hsm_flags "$TREE/big" ''
  await "$PATIENCE" is_idle "$TREE/big"
  equal "$(state_of "$TREE/big")" new
  daemon_stop
}

@test "millrace's verbs set Lustre's flags, with and without the call that 2.15 lacks" {
  local without
  manage
  for without in '' MILLRACE_LUSTRE_2_15=1; do
    make_files "in$without" 5 10K
    cp -r "in$without" "$TREE/d$without"
    env $without millrace archive -q --direct "$TREE/d$without"
    equal "$(hsm_flags "$TREE/d$without/f00004")" 'exists archived'
    equal "$(count released release "$TREE/d$without")" 5
    equal "$(hsm_flags "$TREE/d$without/f00004")" 'released exists archived'
    equal "$(count archived archive "$TREE/d$without")" 0
    equal "$(count restored restore "$TREE/d$without")" 5
    equal "$(hsm_flags "$TREE/d$without/f00004")" 'exists archived'
    diff -r "in$without" "$TREE2/d$without"
    equal "$(count archived archive "$TREE/d$without")" 0
  done
  equal "$(packs | wc -l)" 2

  echo queued >"$TREE/queued"
  millrace archive -q "$TREE/queued"
  lfs hsm_release "$TREE/queued"
  refused 'only copy' millrace remove "$TREE/queued"
  equal "$(cat "$TREE2/queued")" queued
  millrace remove -q "$TREE/queued"
  refused 'not permitted' lfs hsm_release "$TREE/queued"
}

@test "release enrols a clean file anew if only its data version has moved" {
  manage
  echo same | tee "$TREE/same" >"$TREE/other"
  touch -d 2020-01-01 "$TREE"/{same,other}
  millrace archive -q
  echo same >"$TREE/same"
  echo SAME >"$TREE/other"
  touch -d 2020-01-01 "$TREE"/{same,other}
  await_hsm_flags "$TREE/other" 'exists dirty archived'
  lfs hsm_clear --dirty "$TREE"/{same,other}
  refused 'not permitted' lfs hsm_release "$TREE/same"
  refused 'other: it has changed' millrace release "$TREE"
  equal "$(hsm_flags "$TREE/same")" 'released exists archived'
  equal "$(cat "$TREE2"/{same,other})" $'same\nSAME'
}

@test "requests that wait in Lustre's queue share packs" {
  make_files "$TREE/d" 30 1K
  manage
  shelve "$TREE"/d/*
  (($(packs | wc -l) < 10))
}

@test "a truncated or corrupt copy gives an error, and the file stays released" {
  manage
  seq 100000 | sed 's/^/line /' >data
  cp data "$TREE/f"
  shelve "$TREE/f"
  local pack
  pack=$(packs)
  cp "$pack" whole
  truncate -s 20000 "$pack"
  run ! cat "$TREE/f"
  lacks "$output" 'line 1'
  cat whole >"$pack"
  flip "$pack" 30000
  run ! cat "$TREE2/f"
  lacks "$output" 'line 1'
  equal "$(hsm_flags "$TREE/f")" 'released exists archived'
  await "$PATIENCE" grep -q 'fails its checksum' daemon.log
  refused "copytool has failed on it" timeout $((2 * PATIENCE)) millrace restore --direct "$TREE/f"
  cat whole >"$pack"
  cmp data "$TREE/f"
}

@test "a file whose copy is truncated does not become releasable" {
  back_up
  seq 100000 >"$TREE/f"
  millrace archive -q
  truncate -s 20000 "$(packs)"
  configure 'lustre { hsm = yes }'
  daemon_start
  lfs hsm_archive "$TREE/f"
  await "$PATIENCE" grep -q truncated daemon.log
  refused 'not permitted' lfs hsm_release "$TREE/f"
}

@test "a restore needs no manager, and brings back holes and the striping of the release" {
  needs_real_lustre
  manage
  lfs setstripe -c 1 "$TREE/plain"
  lfs setstripe -E 1M -c 1 -E -1 -c 2 -S 2M "$TREE/composite"
  head -c 3M /dev/urandom >data
  truncate -s 1G data
  echo end >>data
  dd if=data of="$TREE/plain" bs=1M conv=sparse,notrunc status=none
  head -c 3M data >>"$TREE/composite"
  millrace archive -q
  lfs migrate -c 2 -S 4M "$TREE/plain"
  millrace release -q "$TREE"
  daemon_stop
  spawn mover millraced mover
  cmp -n 4M data "$TREE2/plain"
  equal "$(tail -c 4 "$TREE2/plain")" end
  cmp -n 3M data "$TREE2/composite"
  equal "$(lfs getstripe -c "$TREE2/plain") $(lfs getstripe -S "$TREE2/plain")" '2 4194304'
  equal "$(lfs getstripe --component-count "$TREE2/composite") $(lfs getstripe -S "$TREE2/composite")" '2 2097152'
  (($(stat -c %b "$TREE2/plain") < 100000))
}

@test "archives and restores report progress, and can be cancelled" {
  CONFIGURE='mover { bandwidth = 4M }; queue { lease = 2s }' manage
  head -c 100M /dev/urandom >"$TREE/f"
  lfs hsm_archive "$TREE/f"
  await "$PATIENCE" has_progress "$TREE/f"
  lfs hsm_cancel "$TREE/f"
  await "$PATIENCE" is_idle "$TREE/f"
  await "$PATIENCE" queue_is_empty
  equal "$(hsm_flags "$TREE/f") $(state_of "$TREE/f")" 'exists new'

  millrace archive -q --direct --bandwidth 1G
  lfs hsm_release "$TREE/f"
  lfs hsm_restore "$TREE/f"
  await "$PATIENCE" has_progress "$TREE/f"
  lfs hsm_cancel "$TREE/f"
  await "$PATIENCE" is_idle "$TREE/f"
  equal "$(hsm_flags "$TREE/f")" 'released exists archived'
}
queue_is_empty() { [[ $(millrace queue --json | jq '.open | length') == 0 ]]; }

@test "slow archives leave a slot for a reader, and are finished all the same" {
  needs_real_lustre
  set_coordinator max_requests=2
  mkdir tape
  local settings
  mapfile -t settings < <(command_settings | grep -v ^put)
  # shellcheck disable=SC2016 # It is the script's.
  echo 'while [ -e "$3" ]; do sleep 0.2; done; install -D "$1" "$2"' >put
  ARCHIVE_URL=command: LUSTRE_SETTINGS='max_requests = 2' manage "${settings[@]}" "index_url=$T/index" \
    "put_command=sh '$T/put' {file} '$T/tape/{key}' '$T/stuck'"
  echo wanted >"$TREE/wanted"
  shelve "$TREE/wanted"
  touch stuck
  make_files "$TREE/d" 2 1K
  lfs hsm_archive "$TREE"/d/*
  await "$PATIENCE" is_under_way "$TREE/d/f00001"
  equal "$(timeout -s KILL "$PATIENCE" cat "$TREE2/wanted")" wanted
  rm stuck
  await_hsm_flags "$TREE/d/f00000" 'exists archived'
  await_hsm_flags "$TREE/d/f00001" 'exists archived'
}

@test "a killed archive is finished, and a stopping copytool finishes a short restore" {
  CONFIGURE='mover { bandwidth = 4M }' manage
  head -c 6M /dev/urandom >data
  cp data "$TREE/f"
  lfs hsm_archive "$TREE/f"
  await "$PATIENCE" is_under_way "$TREE/f"
  await "$PATIENCE" has_noted_action
  daemon_kill
  daemon_start
  await_hsm_flags "$TREE/f" 'exists archived'
  lfs hsm_release "$TREE/f"
  spawn reader cmp data "$TREE2/f"
  local reader=$!
  await "$PATIENCE" is_under_way "$TREE/f"
  daemon_stop
  wait "$reader"
}
# Lustre calls an action running once it is sent, but only one in the ledger outlasts a kill.
has_noted_action() { [[ $(find home/copytool -type f -size +0) ]]; }

@test "a reader outlasts the copytool's death, and where the coordinator retries, its stop" {
  needs_real_lustre
  needs_own_servers
  CONFIGURE='mover { bandwidth = 1M }' manage
  head -c 16M /dev/urandom >data
  cp data "$TREE/f"
  millrace archive -q --direct --bandwidth 1G
  lfs hsm_release "$TREE/f"
  spawn reader cmp data "$TREE2/f"
  local reader=$! ending
  for ending in daemon_kill daemon_stop; do
    [[ $ending == daemon_kill ]] || set_coordinator policy=-NoRetryAction
    await "$PATIENCE" is_under_way "$TREE/f"
    sleep 4
    $ending
    equal "$(hsm_flags "$TREE/f")" 'released exists archived'
    daemon_start
  done
  wait "$reader"
}

@test "it serves again after the MDT has been restarted, also for what that had queued" {
  needs_real_lustre
  needs_servers
  manage
  echo one >"$TREE/one"
  echo two >"$TREE/two"
  shelve "$TREE/one"
  switch_coordinator disabled
  lfs hsm_archive "$TREE/two"
  restart_mdt
  equal "$(cat "$TREE2/one")" one
  await_hsm_flags "$TREE/two" 'exists archived'
}

@test "a mover with an index of its own serves from S3, and learns of a removal at once" {
  local obstacle
  obstacle=$(s3_obstacle)
  [[ -z $obstacle ]] || skip "$obstacle"
  s3_start "$T/s3"
  ARCHIVE_URL=s3://bucket/prefix CONFIGURE='queue { spare_mover = no }' manage keep=0
  { cat home/millrace.conf && echo "catalog { file = $T/far/catalog.db }"; } >far.conf
  spawn mover millraced -c far.conf mover
  echo data >"$TREE/f"
  shelve "$TREE/f"
  equal "$(cat "$TREE2/f")" data
  millrace remove -q --direct "$TREE/f"
  equal "$(count expired expire)" 1
  shelve "$TREE/f"
  equal "$(cat "$TREE2/f")" data
  [[ -d far/catalog.db.archives ]]
}

@test "a file outside the tree is refused, and one on another MDT is served" {
  needs_mdts 2
  lfs mkdir -i 1 "$TREE/far"
  echo far >"$TREE/far/f"
  echo outside >"$TREE.outside"
  manage
  shelve "$TREE/far/f"
  equal "$(cat "$TREE2/far/f")" far
  lfs hsm_archive "$TREE.outside"
  await "$PATIENCE" grep -q "is outside $TREE" daemon.log
  equal "$(hsm_flags "$TREE.outside")" exists
}

@test "expire keeps what a released file needs, wherever it was moved" {
  manage keep=0
  echo kept >"$TREE/f"
  echo gone >"$TREE/g"
  shelve "$TREE"/{f,g}
  mv "$TREE/f" "$TREE.moved"
  rm "$TREE/g"
  millrace archive -q --direct
  equal "$(count expired expire)" 1
  equal "$(cat "$TREE2.moved")" kept
}

@test "a deleted file's copy is removed by its FID" {
  manage
  echo data >"$TREE/f"
  shelve "$TREE/f"
  local fid
  fid=$(lfs path2fid "$TREE/f")
  rm "$TREE/f"
  lfs hsm_remove --mntpath "$LUSTRE" --archive 1 "$fid"
  await "$PATIENCE" refused 'has nothing' millrace undelete --list "$TREE/f"
}

@test "a file that is released while its archive request waits stays released, and readable" {
  back_up
  configure 'lustre { hsm = yes }'
  spawn mover millraced mover
  local name
  for name in ended cancelled; do echo $name >"$TREE/$name"; done
  lfs hsm_archive "$TREE"/*
  for name in ended cancelled; do await "$PATIENCE" is_under_way "$TREE/$name"; done
  await "$PATIENCE" grep -q 'requests to archive wait' mover.log
  millrace archive -q --direct
  lfs hsm_release "$TREE"/*
  lfs hsm_cancel "$TREE/cancelled"
  await "$PATIENCE" is_idle "$TREE/cancelled"
  daemon_start
  await "$PATIENCE" is_idle "$TREE/ended"
  for name in ended cancelled; do
    await_hsm_flags "$TREE/$name" 'released exists archived'
    equal "$(cat "$TREE2/$name")" $name
  done
}

@test "a file with data on the MDT is archived at the first request, and comes back" {
  needs_real_lustre
  manage
  head -c 100K /dev/urandom >data
  lfs setstripe -E 64K -L mdt -E -1 -c 1 "$TREE"/{asked,linked}
  cat data >>"$TREE/asked"
  cat data >>"$TREE/linked"
  shelve "$TREE/asked"
  millrace archive -q --direct
  lfs hsm_release "$TREE/linked"
  cmp data "$TREE2/asked"
  cmp data "$TREE2/linked"
}

@test "a pack that could not be fetched is tried again for the next reader" {
  mkdir tape
  local settings
  mapfile -t settings < <(command_settings | grep -v ^get)
  ln -s "$(command -v cp)" get
  ARCHIVE_URL=command: manage "${settings[@]}" "index_url=$T/index" "get_command='$T/get' '$T/tape/{key}' {file}"
  echo data >"$TREE/f"
  shelve "$TREE/f"
  mv get away
  run ! cat "$TREE/f"
  mv away get
  equal "$(cat "$TREE2/f")" data
}
