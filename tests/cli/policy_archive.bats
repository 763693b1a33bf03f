load ../lib/policy
load ../lib/gate

@test "a backup policy keeps the archive equal to the tree, through renames and deletions" {
  start
  policies backup <<<'backup_archive_rules { rule default { condition = true; } }'
  make_awkward_tree fs
  millrace policy run -q backup_archive
  is_recoverable
  equal "$(totals backup_archive 'done' failed)" "0 0"
  mv fs/sub fs/moved
  mv fs/script fs/empty/script
  rm fs/private
  chmod 640 fs/nothing
  echo more >>fs/first
  mkdir fs/new
  millrace scan -q
  equal "$(due backup_archive)" "first moved/deep/second"
  millrace policy run -q backup_archive
  is_recoverable
}

@test "a directory that was given up for deleted gets all its names back, though one file in it came first" {
  start
  policies backup <<<'backup_archive_rules { rule default { condition = true; } }'
  mkdir -p fs/d/e/{sub/deep,empty}
  echo data | tee fs/d/e/{one,sub/two,sub/deep/three} >/dev/null
  millrace policy run -q backup_archive
  # The catalog has heard of a change in d, but not yet of the move.
  touch fs/d
  millrace scan -q
  mv fs/d/e fs/f
  millrace policy run -q backup_archive
  echo new >fs/f/sub/new
  millrace archive -q fs/f/sub/new
  millrace scan -q
  equal "$(due backup_archive)" ""
  millrace policy run -q backup_archive
  is_recoverable
}

@test "a directory that is renamed and made anew keeps its files, and what the rules ignore is not copied" {
  start
  policies backup <<<'backup_archive_rules { ignore { name == "*.o" } rule default { condition = true; } }'
  mkdir -p fs/{a,z}/sub
  echo data | tee fs/log fs/{a,z}/{one,sub/two,sub/x.o} >/dev/null
  millrace policy run -q backup_archive
  mv fs/a fs/m
  mv fs/z fs/n
  mkdir -p fs/{a,z}/sub
  echo more >>fs/log
  mv fs/log fs/log.o
  millrace scan -q
  millrace policy run -q backup_archive
  recovered
  equal "$(cd back && find . -mindepth 1 -printf '%P\n' | sort | xargs)" "a a/sub m m/one m/sub m/sub/two n n/one n/sub n/sub/two z z/sub"
}

@test "a changed file that was renamed keeps its last copy under the old path until a rule archives it" {
  start
  policies backup <<<'backup_archive_rules { ignore { name == "*.o" } rule default { condition = true; } }'
  mkdir fs/a
  echo old | tee fs/log fs/a/log >/dev/null
  millrace policy run -q backup_archive
  echo more | tee -a fs/log fs/a/log >/dev/null
  mv fs/log fs/log.o
  mv fs/a/log fs/a/log.o
  mv fs/a fs/m
  mkdir fs/a
  millrace scan -q
  millrace policy run -q backup_archive
  millrace undelete -q fs/log fs/a/log
  equal "$(cat fs/log fs/a/log fs/log.o fs/m/log.o | xargs)" "old old old more old more"
}

@test "after a rotation of directories, each name leads to its own file's data" {
  start
  policies backup <<<'backup_archive_rules { rule default { condition = true; } }'
  mkdir -p fs/{cur,prev}/sub
  for file in fs/{cur,prev}/{data,sub/data}; do echo "$file" >"$file"; done
  millrace policy run -q backup_archive
  rm -r fs/prev
  mv fs/cur fs/prev
  mkdir fs/cur
  millrace scan -q
  millrace policy run -q backup_archive
  is_recoverable
}

@test "rules choose whose data is archived and where, and archiving is no access" {
  start
  MILLRACE_HOME=$T/other millrace init fs --archive second >/dev/null
  echo "archive { id = 2; url = $T/second }" >>home/millrace.conf
  policies lhsm tmpfs <<'END'
FileClass big { definition { size > 1K } lhsm_archive_action_params { archive_id = 2; } }
lhsm_archive_rules {
    ignore { name == "*.o" }
    rule big { target_fileclass = big; condition = true; }
    rule default { condition { last_mod > 1d } }
}
cleanup_rules { rule default { condition { lhsm.status == synchro and last_access > 1d } } }
END
  echo text | tee fs/{small,rewritten,young} >fs/x.o
  head -c 2K /dev/urandom >fs/large
  aged 9 fs/{small,rewritten,large,x.o}
  equal "$(totals lhsm_archive 'done' failed)" "3 0"
  equal "$(millrace state --json fs | jq -r '[.files[] | .archive_id // 0] | join(" ")')" "2 1 1 0 0"
  # The catalog still calls it archived, and its size and mtime agree.
  cp -p fs/rewritten times
  echo TEXT >fs/rewritten
  touch -r times fs/rewritten
  equal "$(due cleanup)" "large small"
}

@test "a policy for deleted files forgets those, and not what took their names" {
  start keep=30d grace=0
  policies backup <<'END'
backup_archive_rules { rule default { condition = true; } }
backup_remove_rules { ignore { name == spared } rule default { condition { rm_time > 0 } action = common.unlink; } }
END
  for name in deleted spared renamed replaced; do echo "$name" >"fs/$name"; done
  millrace policy run -q backup_archive
  echo successor >fs/new
  mv fs/new fs/replaced
  mv fs/renamed fs/kept
  rm fs/{deleted,spared}
  millrace scan -q
  millrace policy run -q backup_archive
  equal "$(due backup_remove)" "deleted replaced"
  has "$(millrace policy explain fs/deleted)" "applies now: remove"
  equal "$(totals backup_remove 'done' failed)" "2 0"
  equal "$(count expired expire)" 2
  is_recoverable
  run -1 millrace undelete fs/deleted
  millrace undelete -q fs/spared
  equal "$(cat fs/{spared,replaced} | xargs)" "spared successor"
}

@test "release needs a gate or leave to make stubs, and takes only what is archived" {
  start
  policies hsm <<<'release_rules { rule default { condition = true; } }'
  echo data | tee fs/a fs/b >fs/changed
  millrace archive -q
  echo more >>fs/changed
  run -1 millrace policy run release
  has "$output" "gate"
  equal "$(state_of fs/a)" archived
  policies hsm <<'END'
release_rules { rule default { condition = true; action_params { stubs = yes; } } }
define_policy recall { status_manager = lhsm; scope { status == released } default_action = lhsm.restore; }
recall_rules { rule default { condition { name == a } } }
END
  equal "$(totals release 'done' failed) $(state_of fs/a fs/b) $(state_of fs/changed)" "2 0 released dirty"
  equal "$(totals recall 'done' failed) $(<fs/a) $(state_of fs/b)" "1 0 data released"
}

@test "a file that cannot be archived fails alone, and is in the audit log" {
  RUNNER=user start
  policies hsm <<<'archive_rules { rule default { condition = true; } }'
  echo data | tee fs/a >'fs/a: b'
  give_to_user fs
  chmod 0 'fs/a: b'
  run -1 user millrace policy run archive
  equal "$(audit '"\(.path) \(.result)"' | sort)" "$FS/a done"$'\n'"$FS/a: b failed"
  has "$(audit .error)" "Permission denied"
}

@test "release frees the coldest files down to the low mark, and again after they are read" {
  scenario() {
    policies hsm check <<'END'
checksum_rules { rule default { condition = true; } }
archive_rules { rule default { condition = true; } }
release_rules { rule default { condition = true; } }
release_trigger { trigger_on = user_usage; check_interval = 1h; high_threshold_vol = 450K; low_threshold_vol = 250K; }
END
    for age in 1 2 3 4 5; do put $age 100K && aged $age fs/$age; done
    millrace policy run -q archive
    # The coldest is open, so the next takes its place.
    equal "$(totals release 'done' skipped end 9<fs/5)" "3 1 low_mark"
    is_empty_shell fs/2
    equal "$(state_of fs/1 fs/5)" archived
    # Neither a checksum nor the record of its new name restores a file.
    mv fs/2 fs/renamed
    millrace scan -q
    equal "$(totals checksum 'done') $(totals archive 'done' failed)" "2 0 0"
    is_empty_shell fs/renamed
    recovered
    cmp plain/2 back/renamed
    mv fs/renamed fs/2
    for age in 2 3 4; do is_intact $age; done
    millrace scan -q
    equal "$(due release)" "5 1 2"
  }
  gated ext4
}

# Moves and makes directories, with scans, runs and single archives in between.
shuffle_directories() {
  local i dirs dir other step
  for ((i = 0; i < 22; i++)); do
    mapfile -t dirs < <(find fs -type d | sort)
    dir=${dirs[RANDOM % ${#dirs[@]}]} other=${dirs[RANDOM % ${#dirs[@]}]}/$((RANDOM % 4)) step=$((RANDOM % 10))
    case $step in
    [0-3])
      [[ $dir != fs && $other/ != "$dir"/* && $dir != "$other"/* ]] || continue
      rm -rf "$other"
      mv "$dir" "$other"
      ((step < 2)) || mkdir -p "$dir"/{0,1}
      ;;
    4) mkdir -p "$other" && echo "$i" >"$other/f$i" ;;
    5) echo "$i" >"$dir/g$i" && millrace archive -q "$dir/g$i" ;;
    6 | 7) millrace scan -q ;;
    *) millrace policy run -q backup_archive ;;
    esac
  done
}

@test "however directories move while the catalog lags, a scan and a run make the archive equal to the tree" {
  export ASAN_OPTIONS+=:detect_leaks=0
  scan_and_back_up() { millrace scan -q && millrace policy run -q backup_archive; }
  start
  policies backup <<<'backup_archive_rules { rule default { condition = true; } }'
  for seed in 100 104 105; do
    RANDOM=$seed
    rm -rf fs/*
    mkdir -p fs/{0,1}/{0,1}
    for file in fs/{0,1}/{a,0/a,1/b}; do echo "$file" >"$file"; done
    scan_and_back_up
    shuffle_directories
    scan_and_back_up
    recovered
    same_contents fs back
  done
}
