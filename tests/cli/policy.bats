# shellcheck disable=SC2154 # bats sets stderr.
load ../lib/policy

@test "the examples pass with no warning, with their includes or with the built-in ones" {
  for example in "$REPO"/examples/policy/*.conf; do
    cp "$example" copy.conf
    run -0 --separate-stderr millrace policy check "$example"
    equal "$stderr" ""
    equal "$(millrace policy check copy.conf)" "$output"
    has "$output" "1 trigger"
  done
  for include in "$REPO"/examples/policy/includes/*; do echo "%include \"${include##*/}\""; done >all.conf
  equal "$(millrace policy check all.conf --json | jq '.policies | length')" 18
  [[ ! -e home ]]
}

@test "policies may stand in millrace.conf, and errors keep their lines" {
  mkdir fs
  FS=$T/fs
  millrace init fs >/dev/null
  aged 9 'fs/a}#' fs/b
  cat >>home/millrace.conf <<'END'
%include "includes/tmpfs.inc"
cleanup_rules {  # a brace } in a comment
    rule default { condition { name == "a}#" } }
}
cache { size = 10 GB }
END
  millrace scan -q
  equal "$(due cleanup)" 'a}#'
  has "$(millrace policy check home/millrace.conf)" "cleanup: 1 rule"
  echo 'cleanup_parameters { nb_thread = 2; }' >>home/millrace.conf
  run -2 millrace policy check
  has "$output" "millrace.conf:$(wc -l <home/millrace.conf):22: there is no setting 'nb_thread'; did you mean 'nb_threads'?"
}

@test "a dry run lists in LRU order and changes nothing, and a run logs what it deletes" {
  cleanup_when 'last_access > 5d'
  aged 10 fs/ten
  aged 30 $'fs/new\nline'
  aged 20 fs/twenty fs/read fs/written
  touch -a fs/read
  touch -m fs/written
  millrace scan -q
  snapshot() { stat -c '%n %x %z' fs fs/{ten,twenty} && cksum home/catalog.db; }
  before=$(snapshot)
  run -0 --separate-stderr millrace policy run cleanup --dry-run
  equal "$output" "$FS/new\\x0aline"$'\n'"$FS/twenty"$'\n'"$FS/ten"
  has "$stderr" "3 would be done"
  equal "$(millrace policy run cleanup -n --json | jq -c '[.done, .actions[2].path]')" "[3,\"$FS/ten\"]"
  equal "$(snapshot)" "$before"
  [[ ! -e home/catalog.db.archives ]]
  equal "$(due cleanup --max-count 2)" 'new\x0aline twenty'
  equal "$(totals cleanup 'done' failed)" "3 0"
  equal "$(left)" "read written"
  equal "$(audit '[.action, .result, .path] | @json' | head -n 1)" "[\"unlink\",\"done\",\"$FS/new\\nline\"]"
  equal "$(millrace find -type f | wc -l)" 2
}

@test "a limited run takes the same files, in the same order, through the index of access times" {
  same_order_with_atime_index
}

@test "what has changed since the scan is judged as it is now, and no symlink is followed" {
  cleanup_when 'last_access > 5d'
  mkdir fs/swapped
  aged 40 fs/{used,replaced,gone,swapped/file,slightly-used}
  aged 30 fs/cold other
  millrace scan -q
  touch -a fs/used
  touch -a -d '10 days ago' fs/slightly-used
  mv other fs/replaced
  rm fs/gone
  mv fs/swapped outside
  ln -s ../outside fs/swapped
  equal "$(due cleanup)" "cold slightly-used"
  equal "$(totals cleanup 'done' skipped failed)" "2 4 0"
  equal "$(left) $(ls outside)" "replaced swapped used file"
}

@test "policies for another file system do not run, and another name for this one matches" {
  ln -s fs alias
  cleanup_when 'size == 0' 'General { fs_path = /mnt/elsewhere; }'
  touch fs/a fs/b
  millrace policy check -q
  run -2 millrace policy run cleanup
  has "$output" "site.conf:2:70: these policies are for /mnt/elsewhere"
  cleanup_when "path != \"$T/alias/a\" and tree != /nowhere" "General { fs_path = $T/alias; }"
  run -0 millrace policy run cleanup
  has "$output" "/nowhere is outside $FS"
  equal "$(left)" a
  mv fs away
  mkdir fs
  run -1 millrace policy run cleanup
  has "$output" "is it mounted?"
}

@test "millrace's own files, and what FS_Scan ignores, are never candidates" {
  mkdir -p fs/snap/deep
  cleanup_when 'size >= 0' 'FS_Scan { Ignore { type == directory and name == snap } }'
  mv site.conf fs/site.conf
  sed -i "s|^policy.*|policy { file = $FS/site.conf; audit_log = $FS/audit }|" home/millrace.conf
  touch fs/{audit,victim,snap/deep/file}
  millrace policy run cleanup -q
  equal "$(left)" "audit site.conf snap/deep/file"
  grep -q victim fs/audit
}

@test "a command gets each name as one word, with parameters by their rank" {
  policies <<END
define_policy p { scope { type == file } default_action = cmd("touch '$T/out/{tag} {rule} {name}'"); }
FileClass c { definition { name == c* } p_action_params { tag = "{fileclass}-class"; } }
FileClass r { definition { name == r* } }
FileClass o { definition { name == -* } }
p_parameters { action_params { tag = policy; } nb_threads = 3; post_run_command = "touch $T/out/{policy}"; }
p_trigger { trigger_on = periodic; check_interval = 1d; action_params { tag = trigger; } }
p_rules {
    rule default { condition = true; }
    rule one { target_fileclass = c; target_fileclass = r; condition = true; action_params { tag = rule; } }
    rule two { target_fileclass = o; condition = true; action = cmd("echo {name}"); }
}
END
  mkdir out
  touch fs/{c1,r1,-rf} 'fs/a; $(id) "{path}'
  run -1 millrace policy run p
  has "$output" "fs/-rf: its name would be taken for an option"
  equal "$(ls out)" 'c-class one c1'$'\n''p'$'\n''rule one r1'$'\n''trigger default a; $(id) "{path}'
}

@test "a run stops itself when too many actions fail, and does nothing that it cannot log" {
  cleanup_when 'size == 0' 'cleanup_parameters { action = cmd("ls {path}.none"); suspend_error_min = 3; }'
  touch fs/f{1..9}
  run -1 millrace policy run cleanup
  has "$output" "3 failed; stopped, as too many actions failed"
  has "$(audit .error)" "ls ended with status 2: ls: cannot access"
  cleanup_when 'size == 0' 'cleanup_parameters { action = cmd("sleep 60"); action_timeout = 50ms; }'
  run -1 millrace policy run cleanup --below fs/f1
  has "$output" "did not end in"
  cleanup_when 'size == 0'
  echo "policy { audit_log = $T/missing/log }" >>home/millrace.conf
  run -1 millrace policy run cleanup
  has "$output" "cannot open the audit log"
  equal "$(left | wc -w)" 9
}

@test "move and copy keep attributes, follow no symlink, and a move replaces nothing" {
  policies <<END
define_policy p { scope { type == file and tree != trash } default_action = common.move; }
define_policy q { scope { type == file } default_action = common.copy; }
p_rules { rule default { condition = true; action_params { targetpath = "trash/{relpath}"; } } }
q_rules { rule default { condition = true; action_params { targetpath = "$T/copies/{relpath}"; } } }
END
  mkdir -p fs/{a,b,trash} outside
  echo one >fs/a/file
  echo two | tee fs/b/file >fs/taken
  echo first >fs/trash/taken
  setfattr -n user.colour -v blue fs/a/file
  aged 9 fs/a/file
  ln -s ../../outside fs/trash/b
  before=$(stat -c '%x %y' fs/a/file)
  equal "$(totals q 'done' failed)" "4 0"
  equal "$(stat -c '%x %y' fs/a/file copies/a/file | uniq)" "$before"
  equal "$(getfattr --only-values -n user.colour copies/a/file) $(<copies/a/file)" "blue one"
  equal "$(totals p 'done' failed)" "1 2"
  equal "$(left) $(<fs/trash/taken)$(ls outside)" "b/file taken trash/a/file trash/b trash/taken first"
  equal "$(millrace find fs/trash/a -type f)" "$FS/trash/a/file"
}

@test "rmdir takes only what is still empty, modeguard mends modes, and alerts remember" {
  policies rmdir modeguard alerts <<'END'
rmdir_rules { ignore { depth == 0 } rule default { condition { dircount == 0 } } }
modeguard_config { set_mask = 2000; clear_mask = 0007; }
modeguard_rules { rule default { condition { modeguard.status != ok } } }
FileClass tagged { definition { xattr.user.tag == "b*" } }
alert_rules {
    ignore { last_check < 1d }
    rule a { target_fileclass = tagged; condition = true; action_params { title = "in {fileclass}"; } }
    rule default { condition = true; action = none; action_params { alert = clear; } }
}
END
  mkdir -p fs/{top,d/empty,d/filled}
  setfattr -n user.tag -v bad fs/top
  millrace scan -q
  touch fs/d/filled/file
  equal "$(totals rmdir 'done' failed) $(names_in fs/d)" "1 0 filled"
  equal "$(totals modeguard 'done') $(stat -c %a fs/top fs | xargs)" "3 2750 755"
  equal "$(due modeguard)" ""
  run -0 millrace policy run alert
  has "$output" "alert: in tagged: $FS/top"
  equal "$(totals alert 'done')" 0
  equal "$(audit 'select(.action == "alert") | .detail')" "in tagged"
}

@test "a checksum is no access, and tells decay from a write" {
  policies check <<<'checksum_rules { rule default { condition { last_check == 0 or status == ok } } }'
  echo one | tee fs/decays >fs/written
  aged 9 fs/*
  before=$(stat -c %x fs/decays)
  equal "$(totals checksum 'done' failed) $(stat -c %x fs/decays)" "2 0 $before"
  echo two >fs/written
  aged 9 fs/written
  # No call changes data and not the ctime, so the remembered sum is changed instead.
  python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])' \
    home/catalog.db.archives/policy/checksum.db "UPDATE marks SET output = output || '0'"
  run -1 millrace policy run checksum
  has "$output" "fs/decays: its data has changed, though nothing has written to it"
  equal "$(due checksum)" written
}

@test "explain names the rule, the reason and the day" {
  policies tmpfs <<'END'
FileClass logs { definition { name == "*.log" } }
cleanup_rules {
    ignore { size > 0 }
    rule default { condition { last_access > 1d } }
    rule logs { target_fileclass = logs; condition { last_access > 30d } }
}
END
  aged 10 fs/a.log fs/old
  echo data >fs/full
  millrace scan -q
  run -0 millrace policy explain fs/a.log
  has "$output" "rule 'logs' ($T/site.conf:6) for class 'logs' is its rule, but the condition is not met"
  has "$output" "last_access > 30d is false (it is 10.0d)"
  equal "$(millrace policy explain fs/a.log --json | jq '.policies[0].due_at')" $(($(stat -c %X fs/a.log) + 30 * 86400))
  has "$(millrace policy explain fs/old)" "applies now: unlink"
  has "$(millrace policy explain fs/full)" "ignored, by $T/site.conf:4"$'\n''  size > 0 is true (it is 5 B)'$'\n''  time alone'
  run -1 millrace policy explain fs/none
}

@test "what a job has named is kept, and its use of a cached copy is an access" {
  need_mounts
  cleanup_when 'type == file'
  mkdir fs/data
  echo hot >fs/data/file
  touch fs/other
  millrace run --ro fs/data -- sh -c "$PAUSE" >log 2>&1 3>&- &
  await 30 test -e ready
  equal "$(totals cleanup 'done' claimed)" "1 1"
  equal "$(millrace policy explain fs/data/file --json | jq -r '.policies[0].verdict')" claimed
  touch go
  wait $!
  cleanup_when 'last_access > 5d'
  aged 9 fs/data/file fs/cold
  millrace scan -q
  equal "$(due cleanup)" cold
}

@test "a user's trigger takes only from those above the high mark, down to the low one" {
  need_root
  cleanup_when 'type == file' 'cleanup_trigger { trigger_on = user_usage(70001, 70002); check_interval = 1h;
    high_threshold_vol = 300K; low_threshold_vol = 200K; alert_high = yes; }'
  for name in a{1..5} b{1..4} c{1..5}; do
    head -c 64K /dev/urandom >"fs/$name"
    aged "${name#?}" "fs/$name"
  done
  chown 70001 fs/a*
  chown 70002 fs/b*
  chown 70003 fs/c*
  run -0 millrace policy run cleanup
  has "$output" "alert: cleanup: user 70001 has 320.0 KiB"
  equal "$(left)" "a1 a2 a3 b1 b2 b3 b4 c1 c2 c3 c4 c5"
  has "$(millrace policy run cleanup)" "below the high mark"
}

@test "the file system's trigger stops at the low mark" {
  need_mounts
  mkdir fs
  cleanup_when 'type == file' 'cleanup_trigger { trigger_on = global_usage; check_interval = 1h;
    high_threshold_pct = 85%; low_threshold_pct = 50%; }'
  export -f left due aged totals equal
  FS=$FS unshare --mount bash -ec 'mount -t tmpfs -o size=1000k none fs
    fill() { head -c 100K /dev/zero >"fs/$1" && aged "$1" "fs/$1" && millrace scan -q; }
    for age in 1 2 3 4 5 6 7 8; do fill $age; done
    equal "$(totals cleanup ran)" false
    fill 9
    equal "$(due cleanup)" "9 8 7 6"
    equal "$(totals cleanup end) $(left)" "low_mark 1 2 3 4 5"
    equal "$(due cleanup --target-usage 30%)" "5 4"'
}

@test "limits end a run, and a rate limit holds it back" {
  cleanup_when 'type == file' 'cleanup_parameters { lru_sort_attr = size(desc); max_action_volume = 7;
    schedulers = "common.rate_limit, common.max_per_run"; max_per_run { max_count = 3; }
    rate_limit { max_count = 1; period_ms = 200; } }'
  for size in 0 1 2 3 4 5; do truncate -s $size fs/$size; done
  equal "$(totals cleanup bytes end) $(left)" "9 limit 0 1 2 3"
  start=$(date +%s%3N)
  equal "$(totals cleanup bytes end) $(left)" "6 limit 0"
  (($(date +%s%3N) - start >= 400))
}
