# What a policy must keep, though a rule seems to take it.
load ../lib/policy

@test "a directory that holds millrace's own files is neither moved nor deleted" {
  mkdir -p fs/{admin,old/deep}
  ARCHIVE_URL=fs/admin/ark start 2>/dev/null
  policies rmdir_old <<'END'
rmdir_recurse_rules { rule default { condition { depth == 0 } } }
define_policy shelve { scope { depth == 0 } default_action = common.move; }
shelve_rules { rule default { condition = true; action_params { targetpath = "shelf/{name}"; } } }
END
  millrace policy run -q rmdir_recurse
  equal "$(due shelve)$(names_in fs) $(names_in fs/admin)" "admin ark"
}

@test "{safepath} is not led astray by a symlink that is put on the way" {
  mkdir -p fs/user elsewhere
  touch fs/user/old elsewhere/old
  echo "mv $T/fs/user $T/fs/was && ln -s ../elsewhere $T/fs/user && rm \"\$1\"" >swap
  cleanup_when 'name == old' "cleanup_parameters { action = cmd(\"sh $T/swap {safepath}\"); }"
  millrace policy run -q cleanup
  equal "$(left) $(names_in elsewhere)" "user old"
}

@test "a stub is judged as a file of unknown size and attributes" {
  start
  echo data | tee fs/large >fs/plain
  ln -s nowhere fs/link
  millrace archive -q
  millrace release -q --stubs fs/{large,plain}
  cleanup_when 'type == symlink'
  equal "$(due cleanup)" link
  cleanup_when 'type == file and (name == plain or size < 1K or xattr.user.keep != yes)'
  equal "$(due cleanup)" plain
}

@test "files that no stub can stand for do not count as failures, which would stop every run" {
  start
  policies hsm <<<'release_rules { rule default { condition = true; action_params { stubs = yes; } } }'
  echo data | tee fs/linked >fs/plain
  ln fs/linked fs/again
  millrace archive -q
  equal "$(totals release 'done' failed)" "1 0"
}

@test "a dry run that asks for a symlink's state does not read it" {
  start
  ln -s nowhere fs/link
  policies hsm <<<'archive_rules { rule default { condition = true; } }'
  # Under relatime, each read moves an atime that is before the mtime.
  touch -h -m -d tomorrow fs/link
  millrace scan -q
  before=$(stat -c %x fs/link)
  equal "$(due archive) $(stat -c %x fs/link)" "link $before"
}

@test "a file is released only if all of its names are due" {
  start
  mkdir fs/{kept,data}
  echo data | tee fs/kept/a fs/data/b >fs/c
  ln fs/kept/a fs/a2
  ln fs/data/b fs/b2
  ln fs/c fs/c2
  millrace archive -q
  policies hsm <<<'release_rules { ignore { tree == kept } rule default { condition = true; } }'
  mkdir -p home/catalog.db.claims/holds
  echo "[{\"job\": \"7\", \"path\": \"$FS/data\"}]" >home/catalog.db.claims/holds/7
  run -0 flock home/catalog.db.claims/holds/7 millrace policy run release -nq
  equal "$output" "$FS/c"
}

@test "nothing is done that the audit log has no room for" {
  need_mounts
  cleanup_when 'size == 0'
  touch fs/{a,b}
  mkdir logs
  echo "policy { audit_log = $T/logs/audit }" >>home/millrace.conf
  run -1 unshare --mount sh -c 'mount -t tmpfs -o size=4k full logs && echo >logs/filler &&
    millrace policy run cleanup'
  has "$output" "cannot write the audit log"
  equal "$(left)" "a b"
}

@test "a user does not pay for files that leave the catalog during a run" {
  echo 'rm "$1" && millrace scan -q' >purge
  policies <<END
define_policy p { scope { type == file } default_action = cmd("sh $T/purge {path}"); default_lru_sort_attr = last_access; }
p_rules { rule default { condition = true; } }
p_trigger { trigger_on = user_usage; check_interval = 1h; high_threshold_cnt = 350; low_threshold_cnt = 100; }
END
  ages_apart 400
  millrace scan -q
  rm fs/{002..390}
  equal "$(totals p 'done')" 1
  equal "$(left)" "$(echo {391..400})"
}

@test "a limited run does not act on what it has made" {
  echo 'cp "$1" "$1.out" && millrace scan -q' >copy
  policies <<END
define_policy p { scope { type == file } default_action = cmd("sh $T/copy {path}"); default_lru_sort_attr = last_access; }
p_rules { rule default { condition { name == "001*" } } }
END
  ages_apart 300
  millrace scan -q
  equal "$(millrace policy run p --max-count 9 --json | jq .done)" 1
}

@test "a user or group loses nothing at the high mark, and does not pay twice for a stale catalog" {
  trigger() {
    cleanup_when 'type == file' "cleanup_trigger { trigger_on = $1; check_interval = 1h;
      high_threshold_cnt = $2; low_threshold_cnt = 4; }"
  }
  trigger user_usage 6
  for age in {1..5}; do aged "$age" "fs/f$age"; done
  millrace scan -q
  equal "$(due cleanup)" ""
  for kind in user_usage user_usage group_usage; do
    trigger "$kind" 5
    run -0 flock home/catalog.db.lock millrace policy run cleanup
    equal "$(left)" "f1 f2 f3"
  done
}

@test "an exception for a user who cannot be looked up keeps the files of ids with no name" {
  need_root
  cleanup_when 'owner != not-in-ldap'
  touch fs/{root,unnamed}
  chown 70001 fs/unnamed
  millrace scan -q
  equal "$(due cleanup 2>warnings)" root
  has "$(<warnings)" "there is no user 'not-in-ldap'"
  cleanup_when 'owner != root'
  equal "$(due cleanup)" unnamed
}

@test "what would match nothing or too much gets a warning, and copyback is refused" {
  mkdir -p fs/real/deep
  ln -s real fs/alias
  cleanup_when "tree == alias or path == \"$T/fs/alias/*\" or tree == \$HOME/x or last_access > 6M or
    path == alias or tree == alias* or tree == real/deep or last_mod > 6m"
  run -0 millrace policy run cleanup -q
  equal "$(grep -c 'alias is a symlink' <<<"$output") ${#lines[@]}" "2 4"
  has "$output" "6M is minutes"
  has "$output" "a variable must be the whole value"
  cleanup_when 'size > 0' 'cleanup_parameters { action = common.copy;
    action_params { targetpath = "/copies/{name}"; copyback = yes; } }'
  run -2 millrace policy check
  has "$output" "cannot take the parameter copyback"
}

@test "archived files that the catalog has as new come to be released, and hidden ones stay" {
  start
  policies hsm <<'END'
archive_rules { rule default { condition = true; } }
release_rules { rule default { condition = true; } }
remove_rules { rule default { condition = true; } }
FS_Scan { Ignore { name == hidden } }
END
  mkdir fs/hidden
  echo data | tee fs/a fs/hidden/b >fs/c
  millrace archive -q
  rm -r home/catalog.db fs/{hidden,c}
  millrace policy run -q archive
  equal "$(due release) $(due remove)" "a c"
}
