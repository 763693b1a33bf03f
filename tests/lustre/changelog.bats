load ../lib/lustre_policy
load ../lib/feed
load ../lib/postgres

mdt_names() { for ((i = 0; i < MDTS; i++)); do printf '%s-MDT%04x\n' "$FSNAME" "$i"; done; }

# Registers a user on each MDT, and puts their ids in USERS.
register() {
  local mdt
  USERS=()
  for mdt in $(mdt_names); do
    USERS+=("$(on_mds lctl --device "$mdt" changelog_register -n)")
    echo "$mdt ${USERS[-1]}" >>"$T/registered"
  done
}

setup() {
  lustre_setup
  needs_own_servers
  needs_mdts 2
  chown -R root: "$T"
  millrace init "$TREE" --archive ark >/dev/null
  ! is_double || configure 'feed { delay = 100ms }'
  mkdir "$TREE/zero"
  lfs mkdir -i 1 "$TREE/one"
  register
}

teardown() {
  local mdt user
  [[ ! -e ${T:-}/registered ]] ||
    while read -r mdt user; do on_mds lctl --device "$mdt" changelog_deregister "$user" &>/dev/null || true; done <"$T/registered"
  postgres_stop
  lustre_teardown
}

name_users() {
  sed -i '/changelog_user/d' home/millrace.conf
  configure "lustre { changelog_user = \"$(IFS=, && echo "${USERS[*]}")\"; ${1:-} }"
}

follow() {
  name_users "$@"
  daemon_start
  catch_up
  equal "$(feed_field source)" changelog
}

scans() { grep -c ': scanned ' daemon.log; }
records() { for mdt in $(mdt_names); do lfs changelog "$mdt"; done | grep -vc MARK || true; }
has_no_records() { (($(records) == 0)); }

@test "changes on both MDTs, from another client, reach the catalog with no scan" {
  echo old >"$TREE/zero/old"
  mkdir "$TREE/zero/sub" "$LUSTRE_TOP/outside" "$LUSTRE_TOP/outside/deep"
  echo far >"$LUSTRE_TOP/outside/deep/far"
  follow
  equal "$(feed_field live) $(feed_field reason)" "true null"
  cd "$TREE2"
  echo a >zero/a
  echo b >one/$'new\nline'
  echo c >one/replaced
  echo gone >one/gone
  ln zero/a one/linked
  ln -s ../zero/a one/symlink
  mkfifo zero/pipe
  cd "$T" && catch_up && cd "$TREE2"
  echo more >>zero/a
  chown -h 1234 one/symlink
  chmod 700 zero/sub
  touch zero/sub/inside
  mv zero/sub one/moved
  mv zero/old one/replaced
  mv ../outside one/arrived
  rm one/gone
  cd "$T" && catch_up
  equal "$(listed -regex '.*/\(far\|inside\|gone\)')" "one/arrived/deep/far one/moved/inside"
  same_as_fresh_scan
  # After this, other clients of 2.15 still find the old name, and the catalog believes them.
  ! has_lustre_version 2.16 || mv "$TREE2/one/arrived" "$TREE2/../left"
  catch_up
  same_as_fresh_scan
  equal "$(scans)" 1
  lacks "$(<daemon.log)" cannot
  await "$PATIENCE" has_no_records
}

@test "names in a striped directory are followed, also where records name its shards" {
  needs_real_lustre
  lfs mkdir -c 2 "$TREE/striped"
  follow
  touch "$TREE2"/striped/a{1..6}
  catch_up
  equal "$(listed -name 'a*' | wc -w)" 6
  # Before 2.16 there is no such setting, and they always do.
  on_mds lctl set_param 'mdd.*.enable_shard_pfid=1' || true
  touch "$TREE2"/striped/b{1..6}
  rm "$TREE2"/striped/a{1..6}
  on_mds lctl set_param 'mdd.*.enable_shard_pfid=0' || true
  catch_up
  equal "$(listed -type f | sed 's,striped/,,g')" "b1 b2 b3 b4 b5 b6"
  equal "$(scans)" 1
}

@test "a directory that moves to another MDT is followed" {
  needs_real_lustre
  mkdir "$TREE/zero/d"
  echo data >"$TREE/zero/d/f"
  follow
  lfs migrate -m 1 "$TREE2/zero/d"
  catch_up
  same_as_fresh_scan
  equal "[$(millrace find -name f -printf '%{fid}')]" "$(lfs path2fid "$TREE2/zero/d/f")"
}

@test "records stay until they are committed, so kill -9 loses none and costs no scan" {
  follow
  daemon_kill
  touch "$TREE2"/{zero,one}/while-down
  # Another writer keeps the catalog, so the manager reads them and cannot commit.
  daemon_start
  catch_up
  exec {lock}>>home/catalog.db.lock
  flock "$lock"
  touch "$TREE2"/{zero,one}/uncommitted
  await "$PATIENCE" has_read_ahead
  daemon_kill
  exec {lock}>&-
  equal "$(listed -name uncommitted)" ""
  (($(records) >= 2))

  daemon_start
  catch_up
  equal "$(listed -type f)" "one/uncommitted one/while-down zero/uncommitted zero/while-down"
  same_as_fresh_scan
  equal "$(scans)" 1
}
has_read_ahead() { (($(feed_field waiting) >= 2)); }

@test "after random changes and a kill -9 in their midst, the catalog equals a fresh scan" {
  follow
  local churner applied
  applied=$(feed_field applied)
  python3 "$REPO/tests/lib/churn.py" "${FEED_SEED:-1}" 300 "$TREE2"/{zero,one} 3>&- &
  churner=$!
  await "$PATIENCE" has_applied_more_than "$applied"
  daemon_kill
  daemon_start
  wait "$churner"
  catch_up
  same_as_fresh_scan
  equal "$(scans)" 1
}
has_applied_more_than() { (($(feed_field applied) > $1)); }

@test "on PostgreSQL too it goes on from its place, and entries without FIDs get theirs" {
  need_postgres
  postgres_create "$T/postgres"
  local server
  server=$(postgres_database catalog)
  configure "catalog { postgres = \"$server\" }"
  touch "$TREE/one/old"
  millrace scan -q
  postgres_sql "$server" "UPDATE millrace_catalog.entries SET id_high = ino, id_low = mode >> 12, target = '', digest = 0, first_seen = 1"
  follow
  daemon_kill
  touch "$TREE2/one/new"
  daemon_start
  catch_up
  equal "$(scans) $(listed -type f -projid 0)" "1 one/new one/old"
  equal "[$(millrace find -name old -printf '%{fid}')]" "$(lfs path2fid "$TREE/one/old")"
  equal "$(postgres_sql "$server" 'SELECT count(*) FROM millrace_catalog.entries WHERE first_seen = 1')" 4
}

@test "a written file's blocks reach the catalog, though its OST counts them late" {
  needs_real_lustre
  follow
  head -c 2M /dev/urandom >"$TREE2/one/f"
  has_blocks() { (($(millrace find -name f -printf '%k') + 0 >= 2048)); }
  catch_up
  await "$PATIENCE" has_blocks
}

@test "a dropped registration brings a scan and says what to do, and a new one is followed" {
  follow
  on_mds lctl --device "$FSNAME-MDT0001" changelog_deregister "${USERS[1]}"
  touch "$TREE2/one/unlogged"
  await "$PATIENCE" feed_says source scans
  has "$(feed_field reason)" "$FSNAME-MDT0001 has no changelog user ${USERS[1]}"
  await "$PATIENCE" has_scanned 2
  equal "$(listed -type f)" one/unlogged

  daemon_stop
  touch "$TREE2/one/between"
  register
  follow
  equal "$(scans)" 3
  touch "$TREE2/one/logged"
  catch_up
  equal "$(listed -type f)" "one/between one/logged one/unlogged"
}
has_scanned() { (($(scans) == $1)); }

@test "records that another reader of the same user has cleared bring a scan" {
  follow
  # Before 2.16, its place in a log is not known until it has read a record there.
  has_lustre_version 2.16 || { touch "$TREE2/one" && catch_up; }
  daemon_stop
  touch "$TREE2/one/stolen"
  lfs changelog_clear "$FSNAME-MDT0001" "${USERS[1]}" 0
  daemon_start
  catch_up
  equal "$(feed_field source) $(scans) $(listed -type f)" "changelog 2 one/stolen"
}

@test "robinhood's ChangeLog block names the users, but only once millrace is the HSM" {
  policies <<EOF
ChangeLog {
    MDT { mdt_name = "MDT0001"; reader_id = "${USERS[1]}"; }
    MDT { mdt_name = "MDT0000"; reader_id = "${USERS[0]}"; }
    polling_interval = 1s;
}
EOF
  touch "$TREE/one/for-robinhood"
  daemon_start
  catch_up
  equal "$(feed_field source)" scans
  has "$(<daemon.log)" "the ChangeLog block is not used"
  has "$(lfs changelog "$FSNAME-MDT0001")" for-robinhood
  daemon_stop
  configure 'lustre { hsm = yes }'
  daemon_start
  catch_up
  equal "$(feed_field source)" changelog
}

@test "another copytool's archive, release and restore are followed, whatever their records say" {
  echo data >"$TREE/zero/f"
  follow 'observe_only = yes'
  posix_copytool 7
  state_is() { catch_up && equal "$(millrace find -name f -printf '%{state} %{archive}')" "$1"; }
  lfs hsm_archive --archive 7 "$TREE2/zero/f"
  await_hsm_flags "$TREE2/zero/f" 'exists archived'
  state_is 'archived 7'
  lfs hsm_release "$TREE2/zero/f"
  state_is 'released 7'
  equal "$(cat "$TREE2/zero/f")" data
  state_is 'archived 7'
  echo more >>"$TREE2/zero/f"
  state_is 'dirty 7'
  equal "$(scans)" 1
}

@test "a backup policy copies what the changelog names, and undelete brings a deleted file back" {
  policies backup <<<'backup_archive_rules { rule default { condition = true; } }'
  follow
  echo first >"$TREE2/zero/a"
  echo kept >"$TREE2/one/b"
  catch_up
  equal "$(outcome backup_archive)" "2 0 0"
  echo second >>"$TREE2/zero/a"
  mv "$TREE2/one/b" "$TREE2/zero/renamed"
  catch_up
  equal "$(outcome backup_archive)" "1 0 0"
  rm "$TREE2"/zero/{a,renamed}
  catch_up
  equal "$(outcome backup_archive)" "0 0 0"
  millrace undelete -q "$TREE"/zero/{a,renamed}
  equal "$(cat "$TREE2"/zero/{a,renamed} | xargs)" "first second kept"
  equal "$(hsm_flags "$TREE/zero/a")" ""
  equal "$(scans)" 1
}
