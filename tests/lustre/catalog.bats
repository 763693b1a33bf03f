load ../lib/lustre_policy

states() { millrace find -type f -printf '%f:%{state}:%{archive}\n' | xargs; }

# elsewhere ID FILE...: makes them, archived by another copytool.
elsewhere() {
  local file
  for file in "${@:2}"; do echo "$file" >"$TREE/$file"; done
  for file in "${@:2}"; do lfs hsm_archive --archive "$1" "$TREE/$file"; done
  for file in "${@:2}"; do await_hsm_flags "$TREE/$file" 'exists archived'; done
}

lhsm_policies() {
  policies lhsm <<EOF
lhsm_archive_rules { rule default { condition = true; action_params { ${1:-} } } }
lhsm_release_rules { rule default { condition = true; } }
EOF
}

@test "a scan names files by FID, takes their state from Lustre's flags, and restores none" {
  catalogue
  posix_copytool 7
  elsewhere 7 archived dirty released
  echo new >"$TREE/new"
  echo more >>"$TREE/dirty"
  lfs hsm_release "$TREE/released"
  millrace scan -q
  equal "$(states)" "archived:archived:7 dirty:dirty:7 new:new:0 released:released:7"
  equal "[$(millrace find -name new -printf '%{fid}')]" "$(lfs path2fid "$TREE/new")"
  equal "$(hsm_flags "$TREE/released")" "released exists archived"

  lfs hsm_remove "$TREE2/archived"
  lfs hsm_archive "$TREE2/dirty"
  await_hsm_flags "$TREE2/archived" ''
  await_hsm_flags "$TREE2/dirty" 'exists archived'
  millrace scan -q
  equal "$(states)" "archived:new:0 dirty:archived:7 new:new:0 released:released:7"
}

@test "a catalog that named files by inode number keeps its entries, and gets their FIDs" {
  back_up
  mkdir -p "$TREE/a/b"
  echo data >"$TREE/a/b/f"
  ln "$TREE/a/b/f" "$TREE/g"
  millrace archive -q "$TREE"
  millrace scan -q
  local summary=(millrace find -printf '%p %{id} %{state} %{projid}\n') before
  before=$("${summary[@]}")
  python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])' home/catalog.db \
    "UPDATE entries SET id_high = ino, id_low = mode >> 12, target = x'', digest = 0"
  equal "$(listed -type f -state archived)" "a/b/f g"
  equal "$(millrace scan --json | jq -c '[.added, .removed, .failed]')" "[0,0,0]"
  equal "$("${summary[@]}")" "$before"
}

@test "policies archive and release into millrace's archive, but not what Lustre's flags forbid" {
  manage
  lhsm_policies
  for file in plain no-archive no-release; do echo "$file" >"$TREE/$file"; done
  lfs hsm_set --noarchive "$TREE/no-archive"
  millrace scan -q
  equal "$(outcome lhsm_archive)" "2 0 0"
  await_hsm_flags "$TREE/plain" 'exists archived'
  millrace scan -q
  equal "$(due lhsm_archive)" ""
  equal "$(due lhsm_release)" "no-release plain"
  lfs hsm_set --norelease "$TREE2/no-release"
  equal "$(outcome lhsm_release)" "1 1 0"
  equal "$(states)" "no-archive:new:0 no-release:archived:1 plain:released:1"
  equal "$(cat "$TREE2/plain")" plain
  millrace scan -q
  equal "$(outcome lhsm_release)" "1 0 0"
}

@test "policies drive another copytool through Lustre, for the archive ids that are listed" {
  catalogue
  configure 'lustre { hsm = yes; other_archives = 7 }'
  lhsm_policies 'archive_id = 7;'
  posix_copytool 7
  echo data >"$TREE/f"
  millrace scan -q
  equal "$(outcome lhsm_archive)" "1 0 0"
  await_hsm_flags "$TREE/f" 'exists archived'
  millrace scan -q
  equal "$(outcome lhsm_release)" "1 0 0"
  equal "$(states)" f:released:7
  equal "$(cat "$TREE2/f")" data
}

@test "policies leave alone what is under PCC's archive id, or any other that is not listed" {
  back_up
  configure 'lustre { hsm = yes }
pcc { rwid = 7 }'
  posix_copytool 0
  elsewhere 7 attached detached
  elsewhere 8 unlisted
  lfs hsm_release "$TREE/attached"
  for action in release restore remove; do
    echo "define_policy $action { status_manager = lhsm; scope = all; default_action = lhsm.$action; }
      ${action}_rules { rule default { condition = true; } }"
  done | policies
  millrace scan -q
  equal "$(states)" "attached:released:7 detached:new:0 unlisted:new:0"
  equal "$(outcome release)" "0 3 0"
  for action in restore remove; do millrace policy run -q "$action"; done
  equal "$(hsm_flags "$TREE/attached")" "released exists archived"
  equal "$(hsm_flags "$TREE/detached"), $(hsm_flags "$TREE/unlisted")" "exists archived, exists archived"
  sed -i 's/hsm = yes/&; other_archives = 7/' home/millrace.conf
  refused "a cache is no archive" millrace policy run release
}

@test "a backup takes files that another HSM has, and no policy reads one that it has released" {
  back_up
  posix_copytool 7
  elsewhere 7 archived released
  lfs hsm_release "$TREE/released"
  policies backup check <<EOF
backup_archive_rules { rule default { condition = true; } }
checksum_rules { rule default { condition = true; } }
define_policy copy { scope { name == released } default_action = common.copy; }
copy_rules { rule default { condition = true; action_params { targetpath = "$T/copy"; } } }
EOF
  millrace scan -q
  equal "$(outcome backup_archive)" "1 0 0"
  equal "$(outcome checksum)" "1 1 0"
  refused "it is released" millrace policy run copy
  equal "$(states)" "archived:archived:1 released:released:7"
  equal "$(hsm_flags "$TREE/released")" "released exists archived"
}

@test "with observe_only it reports and tries policies, and refuses all that would change a file" {
  back_up
  posix_copytool 7
  elsewhere 7 archived released
  lfs hsm_release "$TREE/released"
  echo new >"$TREE/new"
  configure 'lustre { hsm = yes; observe_only = yes }'
  policies lhsm tmpfs alerts <<EOF
lhsm_archive_rules { rule default { condition = true; action_params { archive_id = 7; } } }
lhsm_release_rules { rule default { condition = true; } }
cleanup_rules { rule default { condition = true; } }
cleanup_trigger { trigger_on = periodic; check_interval = 1s; }
alert_rules { rule default { condition { name == new } } }
EOF
  # On ZFS a directory's size moves by itself.
  look() {
    stat -c '%n %Y %Z' "$TREE2" && stat -c '%n %s %Y %Z' "$TREE2"/* && lfs hsm_state "$TREE2"/* &&
      getfattr -d -m millrace "$TREE2" "$TREE2"/*
  }
  local before
  before=$(look)
  millrace scan -q
  equal "$(due lhsm_archive), $(due lhsm_release), $(due cleanup)" "new, archived, archived new released"
  for words in "policy run cleanup" "policy run lhsm_archive" "policy run lhsm_release" "release $TREE" \
    "restore $TREE" "remove $TREE" "undelete $TREE/gone" "import $T/posix" "link $TREE/new" "recover $TREE/again"; do
    # shellcheck disable=SC2086 # They are words.
    refused observe_only millrace $words
  done
  millrace archive -q "$TREE/new"
  daemon_start
  await "$PATIENCE" grep -q "alert: default: $TREE/new" daemon.log
  has "$(<daemon.log)" "cleanup is not run"
  equal "$(look)" "$before"
}
