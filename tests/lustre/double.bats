#!/usr/bin/env bats
# shellcheck disable=SC2094 # Some files are only held open.
# What the other suites may rely on in the double. Every test here passes on real Lustre too, and
# none runs millrace.

load ../lib/lustre

fid() { lfs path2fid "$1" | tr -d '[]'; }

# start_copytool [ID...]: on $MOUNT or $LUSTRE, with its copies in $STORE or ./store.
start_copytool() {
  mkdir -p store
  : >tool.log
  spawn tool /usr/bin/python3 "$BATS_TEST_DIRNAME/double/copytool.py" "${MOUNT:-$LUSTRE}" "${STORE:-store}" "$@"
  await "$PATIENCE" grep -q ready tool.log
}

logged() { await "$PATIENCE" grep -q "^$1 $(fid "$2")${3:+ $3}" tool.log; }

make_archived() {
  echo "${2:-data}" >"$1"
  lfs hsm_archive "$1"
  logged archive "$1" "ended 0 0"
  await_hsm_flags "$1" "exists archived"
}

make_released() {
  make_archived "$@"
  lfs hsm_release "$1"
}

refused() {
  run ! "${@:2}"
  has "$output" "$1"
}

@test "a FID follows its file through links and renames, opens it, and ends with it" {
  echo data >"$TREE/a"
  local id
  id=$(fid "$TREE/a")
  equal "$(stat -f -c %T "$TREE")" lustre
  ln "$TREE/a" "$TREE/b"
  mv "$TREE/a" "$TREE/c"
  equal "$(fid "$TREE2/c")" "$id"
  equal "$(lfs fid2path "$LUSTRE" "$id" | sort | xargs)" "$TREE/b $TREE/c"
  equal "$(cat "$LUSTRE/.lustre/fid/$id")" data
  rm "$TREE"/{b,c}
  await "$PATIENCE" test ! -e "$LUSTRE/.lustre/fid/$id"
  run ! lfs fid2path "$LUSTRE" "$id"
}

@test "the data version moves with the data and not with the attributes, and times are whole seconds" {
  echo data >"$TREE/f"
  local before
  before=$(lfs data_version "$TREE/f")
  chmod 600 "$TREE/f"
  setfattr -n user.a -v b "$TREE/f"
  equal "$(lfs data_version "$TREE2/f")" "$before"
  echo more >>"$TREE2/f"
  [[ $(lfs data_version "$TREE/f") != "$before" ]]
  touch -d @1000.5 "$TREE/f"
  equal "$(stat -c %.1Y "$TREE2/f")" 1000.0
}

@test "a released file keeps its size and time, and a read restores it" {
  start_copytool
  make_archived "$TREE/f"
  local before
  before=$(stat -c '%s %Y' "$TREE/f")
  lfs hsm_release "$TREE/f"
  equal "$(lfs hsm_state "$TREE2/f")" "$TREE2/f: (0x0000000d) released exists archived, archive_id:1"
  equal "$(stat -c '%s %Y %b' "$TREE/f")" "$before 1"
  equal "$(lfs data_version "$TREE/f")" 0
  refused "not permitted" lfs hsm_remove "$TREE/f"
  equal "$(cat "$TREE2/f")" data
  await_hsm_flags "$TREE/f" "exists archived"
  equal "$(stat -c '%s %Y' "$TREE/f")" "$before"
  logged restore "$TREE/f" ended
  lfs hsm_release "$TREE/f"
}

@test "a release is refused for a file that is kept, changed or never archived" {
  start_copytool
  make_archived "$TREE/f"
  lfs hsm_set --norelease "$TREE/f"
  equal "$(hsm_flags "$TREE/f")" "exists archived never_release"
  refused "not permitted" lfs hsm_release "$TREE/f"
  lfs hsm_clear --norelease "$TREE/f"
  echo more >>"$TREE/f"
  await_hsm_flags "$TREE/f" "exists dirty archived"
  refused "not permitted" lfs hsm_release "$TREE/f"
  lfs hsm_clear --dirty "$TREE/f"
  refused "not permitted" lfs hsm_release "$TREE/f"
  echo data >"$TREE/new"
  refused "not permitted" lfs hsm_release "$TREE/new"
}

@test "a file that is open is released, unless two clients have it open for writing" {
  needs_two_mounts
  start_copytool
  make_archived "$TREE/f"
  refused busy lfs hsm_release "$TREE/f" 5>>"$TREE/f" 6>>"$TREE2/f"
  lfs hsm_release "$TREE/f" 5<"$TREE/f" 6>>"$TREE2/f"
}

@test "flags alone do not make a file releasable, and its archived data version does" {
  echo data >"$TREE/f"
  lfs hsm_set --exists --archived --archive-id 7 "$TREE/f"
  has "$(lfs hsm_state "$TREE/f")" "exists archived, archive_id:7"
  refused "not permitted" lfs hsm_release "$TREE/f"
  needs_lustre_version 2.16
  lfs data_version --set-hsm "$TREE/f"
  lfs hsm_release "$TREE/f"
}

@test "an owner may release and restore, but not archive" {
  start_copytool
  make_archived "$TREE/f"
  echo data >"$TREE/new"
  give_to_user "$TREE"
  refused "not permitted" user lfs hsm_archive "$TREE/new"
  refused "not permitted" user lfs hsm_set --lost "$TREE/f"
  user lfs hsm_release "$TREE/f"
  user lfs hsm_restore "$TREE/f"
  await_hsm_flags "$TREE/f" "exists archived"
}

@test "a released file that is truncated is restored whole, and then cut" {
  start_copytool
  make_released "$TREE/f" 0123456789
  truncate -s 4 "$TREE/f"
  equal "$(cat "$TREE2/f")" 0123
  await_hsm_flags "$TREE/f" "exists dirty archived"
}

@test "a missing copy fails the read, and a short one shrinks the file" {
  start_copytool
  make_released "$TREE/f" 0123456789
  mv "store/$(fid "$TREE/f")" aside
  refused "No data available" cat "$TREE/f"
  head -c 4 aside >"store/$(fid "$TREE/f")"
  equal "$(cat "$TREE/f")" 0123
}

@test "a request waits for a copytool of its archive, and a later one for the file may pass it" {
  start_copytool 2
  echo data | tee "$TREE"/{one,two}
  lfs hsm_archive -a 1 "$TREE/one"
  lfs hsm_archive -a 1 "$TREE/two"
  lfs hsm_archive -a 2 "$TREE/two"
  await_hsm_flags "$TREE/two" "exists archived"
  has "$(lfs hsm_action "$TREE/one")" "ARCHIVE waiting"
  MOUNT=$LUSTRE2 start_copytool 1
  await_hsm_flags "$TREE/one" "exists archived"
  has "$(lfs hsm_state "$TREE/one")" archive_id:1
  has "$(lfs hsm_state "$TREE/two")" archive_id:2
}

@test "no more actions run than max_requests" {
  set_coordinator max_requests=2
  start_copytool
  touch hold
  make_files "$TREE" 3 1K
  lfs hsm_archive "$TREE/f00000"
  lfs hsm_archive "$TREE/f00001"
  logged archive "$TREE/f00001" began
  lfs hsm_archive "$TREE/f00002"
  is_double || sleep 3
  has "$(lfs hsm_action "$TREE/f00000")" "ARCHIVE running"
  has "$(lfs hsm_action "$TREE/f00002")" "ARCHIVE waiting"
  rm hold
  await_hsm_flags "$TREE/f00002" "exists archived"
}

@test "a cancel reaches the copytool, and fails its next report of progress" {
  start_copytool
  touch hold
  echo data >"$TREE/f"
  lfs hsm_archive "$TREE/f"
  logged archive "$TREE/f" began
  lfs hsm_cancel "$TREE/f"
  logged cancel "$TREE/f"
  logged archive "$TREE/f" "ended 125"
  equal "$(hsm_flags "$TREE/f")" exists
}

@test "an archive does not count if the file changes meanwhile" {
  start_copytool
  touch hold
  echo data >"$TREE/f"
  lfs hsm_archive "$TREE/f"
  logged archive "$TREE/f" began
  echo more >>"$TREE/f"
  rm hold
  logged archive "$TREE/f" "ended 0 -16"
  equal "$(hsm_flags "$TREE/f")" "exists dirty"
}

@test "a copy outlasts its file, and is removed by FID" {
  start_copytool
  make_archived "$TREE/kept"
  make_archived "$TREE/gone"
  local id
  id=$(fid "$TREE/gone")
  rm "$TREE/gone"
  [[ -e store/$id ]]
  lfs hsm_remove --mntpath "$LUSTRE" --archive 1 "$id"
  await "$PATIENCE" test ! -e "store/$id"
  lfs hsm_remove "$TREE/kept"
  await_hsm_flags "$TREE/kept" ""
}

@test "a stopped coordinator refuses requests" {
  needs_own_servers
  echo data >"$TREE/f"
  switch_coordinator shutdown
  refused "temporarily unavailable" lfs hsm_archive "$TREE/f"
}

@test "a file has the layout that it was made with, or its directory's" {
  lfs setstripe -c 2 -S 1M -i 1 "$TREE/f"
  equal "$(for option in -c -S -i; do lfs getstripe $option "$TREE2/f"; done | xargs)" "2 1048576 1"
  run ! lfs setstripe -c 1 "$TREE/f"
  lfs setstripe -c 2 "$TREE"
  echo data >"$TREE/g"
  equal "$(lfs getstripe -c "$TREE/g")" 2
}

@test "each MDT logs its own changes, and keeps them until its user clears them" {
  needs_own_servers
  needs_mdts 2
  local mdt=$FSNAME-MDT0001 user id records
  lfs mkdir -i 1 "$TREE/d"
  user=$(on_mds lctl --device "$mdt" changelog_register -n)
  touch "$TREE/elsewhere"
  mkfifo "$TREE/d/a"
  id=$(fid "$TREE/d/a")
  mv "$TREE/d/a" "$TREE/d/b"
  rm "$TREE/d/b"
  records=$(lfs changelog "$mdt")
  run lfs changelog_clear "$mdt" "$user" 99999999
  lfs changelog_clear "$mdt" "$user" 0
  equal "$(lfs changelog "$mdt")" ""
  on_mds lctl --device "$mdt" changelog_deregister "$user"
  has "$output" "Invalid argument"
  equal "$(awk '{ print $2, $5, $NF }' <<<"$records" | xargs)" "05MKNOD 0x0 a 08RENME 0x0 a 06UNLNK 0x1 b"
  has "$records" "s=[$id]"
  run ! lfs changelog_clear "$mdt" "$user" 0
}

# with_pcc KEYS: gives $LUSTRE a backend in ./cache.
with_pcc() {
  mkdir cache
  lctl pcc add "$LUSTRE" "$T/cache" -p "projid={4242} $1"
}

teardown() {
  [[ ! -d ${T:-}/cache ]] || lctl pcc del "$LUSTRE" "$T/cache"
  lustre_teardown
}

@test "a read-only copy in PCC lasts until someone writes, and returns after a detach that keeps it" {
  needs_lustre_version 2.16
  needs_two_mounts
  with_pcc "roid=5 ropcc=1"
  echo data >"$TREE/f"
  lfs pcc attach -r -i 5 "$TREE/f"
  equal "$(cat cache/*/"$(fid "$TREE/f")")" data
  equal "$(cat "$TREE2/f")" data
  has "$(lfs pcc state "$TREE/f")" "type: readonly"
  has "$(lfs pcc state "$TREE2/f")" "type: none"
  lfs pcc detach -k "$TREE/f"
  equal "$(cat "$TREE/f")" data
  has "$(lfs pcc state "$TREE/f")" "type: readonly"
  echo more >>"$TREE2/f"
  has "$(lfs pcc state "$TREE/f")" "type: none"
}

@test "a writable copy in PCC is the only one, until another client has it restored" {
  needs_lustre_version 2.16
  needs_two_mounts
  with_pcc "rwid=2 rwpcc=1"
  echo data >"$TREE/f"
  refused busy lfs pcc attach -w -i 2 "$TREE/f" 5>>"$TREE2/f"
  lfs pcc attach -w -i 2 "$TREE/f" 5<"$TREE2/f"
  has "$(lfs hsm_state "$TREE2/f")" "released exists archived, archive_id:2"
  echo more >>"$TREE/f"
  equal "$(stat -c %s "$TREE/f" "$TREE2/f" | xargs)" "10 5"
  STORE=$(echo cache/*) start_copytool 2
  equal "$(xargs <"$TREE2/f")" "data more"
  has "$(lfs pcc state "$TREE/f")" "type: none"
}

@test "a writable attach keeps an earlier archive id, so a restore brings back old data" {
  needs_lustre_version 2.16
  needs_two_mounts
  with_pcc "rwid=2 rwpcc=1"
  start_copytool
  make_archived "$TREE/f"
  lfs pcc attach -w -i 2 "$TREE/f"
  echo more >>"$TREE/f"
  has "$(lfs hsm_state "$TREE2/f")" archive_id:1
  equal "$(cat "$TREE2/f")" data
}
