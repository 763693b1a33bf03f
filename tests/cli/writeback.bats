load ../lib/cli

setup() {
  enter_scratch
  mkdir -p work/{dir/sub,gone/sub,becomes-file,remade}
  for name in same edited removed renamed chmodded becomes-dir dir/sub/moved gone/sub/file remade/old; do
    echo "$name" >"work/$name"
  done
  give_to_user "$T"
  need_user_namespaces
}

CHANGES='echo more >>edited; echo new >new; rm removed; mv renamed new-name; chmod 600 chmodded
  rm -r gone; rm becomes-dir; mkdir becomes-dir; echo x >becomes-dir/x; rmdir becomes-file
  echo y >becomes-file; ln -s same link; ln new new-twin; rm -r remade; mkdir remade; echo z >remade/new
  mv dir dir2'

# Makes ./expected what work would be after the changes.
expect() {
  cp -a work expected
  (cd expected && sh -ec "$1")
}

@test "--rw writes back every kind of change, and touches nothing else" {
  expect "$CHANGES"
  before=$(stat -c '%i %z' work/same)
  inodes=$(stat -c %i work/renamed work/dir/sub/moved work/chmodded)
  run -0 user millrace run --rw work -- sh -ec "cd work; $CHANGES"
  lacks "$output" warning
  same_contents expected work
  equal "$(stat -c '%i %z' work/same)" "$before"
  equal "$(stat -c %i work/new-name work/dir2/sub/moved work/chmodded)" "$inodes"
}

@test "--out writes back the same changes, and copies nothing in" {
  expect "$CHANGES"
  run -0 user millrace run --out work -- sh -ec "cd work; $CHANGES; test ! -e gone; cat same"
  lacks "$output" warning
  equal "$(figure copied_files)" 0
  same_contents expected work
}

@test "the next job copies nothing, the first one's output included" {
  user millrace run --rw work -- sh -ec "cd work; $CHANGES"
  export -f contents
  user millrace run --rw work -- bash -c 'contents work >seen'
  equal "$(figure copied_files)" 0
  equal "$(figure written_files)" 0
  diff seen <(contents work)
}

@test "new files keep their names, modes, times, attributes and holes" {
  make_awkward_tree src
  setfacl -R -b -k src
  give_to_user src
  user millrace run --rw new/dir -- cp -a src new/dir/copy
  same_trees src new/dir/copy
  (($(stat -c %b new/dir/copy/sparse) < 100))
  equal "$(stat -c %u new new/dir | uniq)" "$USER_ID"
  user millrace run --rw new/dir -- sh -c 'chmod -R u+w new/dir/copy; rm -r new/dir/copy'
  equal "$(ls -A new/dir)" ""
}

@test "output that the job made unreadable still arrives" {
  user millrace run --rw work -- sh -c 'mkdir work/shut; echo x >work/shut/file; chmod 0 work/shut/file work/shut'
  equal "$(stat -c %a work/shut)" 0
  chmod 700 work/shut
  equal "$(stat -c %a:%s work/shut/file)" 0:2
}

@test "a change that keeps the size and the mtime is written back" {
  user millrace run --rw work -- sh -c 'cp -p work/same stamp; echo SAME >work/same; touch -r stamp work/same'
  equal "$(<work/same)" SAME
}

@test "files in a group's directory keep that group" {
  need_root
  chgrp -R "$TEAM_ID" work
  chmod g+s work
  user millrace run --rw work -- sh -c 'echo more >>work/edited; mkdir work/made; echo x >work/made/new'
  equal "$(stat -c %g work/edited work/made work/made/new | uniq)" "$TEAM_ID"
  [[ -g work && -g work/made ]]
}

@test "output is written back when the job fails, is killed, or is told to stop" {
  run -3 user millrace run --rw work -- sh -c 'echo x >work/failed; exit 3'
  run -137 user millrace run --rw work -- sh -c 'echo x >work/killed; kill -KILL $$'
  start_paused --rw work -- sh -c "trap 'echo x >work/stopped; exit 5' TERM; $PAUSE"
  kill -TERM "$JOB"
  wait "$JOB" || equal $? 5
  equal "$(cat work/failed work/killed work/stopped | xargs)" "x x x"
}

@test "write-back waits for processes that the command left behind" {
  user millrace run --rw work -- sh -c '(sleep 0.3; echo late >work/late) &'
  equal "$(<work/late)" late
}

@test "conflicts keep both versions, and the user is told" {
  for mode in --rw --out; do
    echo original | user tee work/{edited,removed}
    rm -f work/new* work/*conflict*
    user mkdir -p work/gone/sub
    start_paused "$mode" work -- sh -c "cd work; echo job | tee edited new; rm -r removed gone; cd ..; $PAUSE"
    echo other | user tee work/{edited,new,removed,gone/sub/theirs,unrelated}
    resume
    has "$(<log)" "$T/work/edited: conflict: it changed on the shared file system too; the other version is kept as edited.conflict-run-"
    has "$(<log)" "$T/work/removed: conflict: the job removed it"
    equal "$(cat work/{edited,edited.conflict-*,new,new.conflict-*,removed,gone/sub/theirs,unrelated} | xargs)" \
      "job other job other other other other"
  done
}

@test "a conflict is seen even behind the same size and mtime" {
  start_paused --rw work -- sh -c "echo job >work/same; $PAUSE"
  cp -p work/same stamp
  echo SAME >work/same
  touch -r stamp work/same
  resume
  equal "$(cat work/same work/same.conflict-* | xargs)" "job SAME"
}

@test "write-back follows no symlink that was put in its way" {
  user mkdir victim
  start_paused --rw work -- sh -c "echo job >work/dir/planted; $PAUSE"
  mv work/dir moved
  user ln -s ../victim work/dir
  resume
  equal "$(ls -A victim)" ""
  equal "$(<work/dir/planted)" job
}

@test "output that cannot be written is kept, is never evicted, and goes later" {
  start_paused --rw work -- sh -c "echo precious >work/result; $PAUSE"
  mv work elsewhere
  ln -s elsewhere work
  resume || equal $? 1
  has "$(<log)" "was not written back, and the output is safe in $(realpath home)/cache/trees/"
  run -1 user millrace cache evict --all
  equal "$(user millrace jobs --json | jq -r '.jobs[0].state')" write-back-failed
  rm work
  mv elsewhere work
  user millrace cache flush
  equal "$(<work/result)" precious
}

@test "held output can be discarded on request" {
  start_paused --rw work -- sh -c "echo unwanted >work/result; $PAUSE"
  chmod 555 work
  mv work elsewhere
  touch work
  resume || equal $? 1
  user millrace cache discard "$(user millrace jobs --json | jq -r '.jobs[0].id')"
  equal "$(find home/cache/trees home/cache/jobs -mindepth 1)" ""
}

@test "if millrace is killed, the command goes on, and its output goes with the next run" {
  start_paused --rw work -- sh -c "$PAUSE; echo late >work/result; touch finished"
  kill -KILL "$JOB"
  wait "$JOB" || true
  run -1 user millrace cache flush
  touch go
  await 30 test -e finished
  await 30 user millrace cache flush
  equal "$(<work/result)" late
}

# after_each_fault FAULT: the fault strikes each step of a write-back in turn, and a flush follows.
after_each_fault() {
  local changes='echo more >>edited; echo new >new; rm removed; mv renamed new-name; rm -r gone'
  local step
  expect "$changes; echo other >clash.kept; echo job >clash"
  start_paused --rw work -- sh -ec "(cd work; $changes; echo job >clash); $PAUSE"
  echo other | user tee work/clash
  mv work elsewhere
  touch work
  resume || true
  rm work
  mv elsewhere work
  for ((step = 1; ; step++)); do
    MILLRACE_FAULT=$1:$step user millrace cache flush >>log 2>&1 && [[ -z $(ls home/cache/jobs) ]] && break
    [[ ! -e work/edited ]] || [[ $(<work/edited) == edited || $(<work/edited) == $'edited\nmore' ]]
    ((step < 200))
  done
  ((step > 5))
  equal "$(cat work/clash* | sort -u | xargs)" "job other"
  rm work/clash* expected/clash*
  same_contents expected work
}

@test "write-back that is killed again and again still ends right" {
  after_each_fault kill
}

@test "so it does where rename has no flags" {
  after_each_fault flagless,kill
}

survives_at_any_step() {
  changes='echo more >>edited; mv renamed new-name; rm removed'
  expect "$changes"
  mv work pristine
  struck=0
  for ((step = 1; step < 200; step++)); do
    rm -rf work home/* ran
    cp -a pristine work
    MILLRACE_FAULT=$1:$((step + 45)) user millrace run -q --rw work -- \
      sh -ec "cd work; $changes; touch ../ran" 2>log && [[ ! -s log ]] && ((struck > 15)) && break
    [[ -e ran ]] || continue
    struck=$((struck + 1))
    user millrace cache flush
    same_contents expected work
  done
  ((struck > 15 && step < 200))
}

@test "write-back survives a kill at any one step" { survives_at_any_step kill; }
@test "and does so where a rename takes no flags" { survives_at_any_step flagless,kill; }
@test "write-back survives a full disk at any one step" { survives_at_any_step enospc; }

@test "a file that a killed write-back had moved aside is cleared up from the journal" {
  expect 'rm removed'
  run -137 user strace -fq -o calls -P "$PWD/work" -e trace=unlinkat -e inject=unlinkat:error=EIO:signal=KILL \
    millrace run -q --rw work -- rm work/removed
  equal "$(cat work/removed.*-old)" removed
  user millrace cache flush
  same_contents expected work
}

# tests/opt-in/power.bats cuts the power itself.
@test "write-back syncs the output first and a new mode after, and tells of a restart before it" {
  start_paused --rw work -- sh -c "echo new >work/result; chmod 600 work/chmodded; $PAUSE"
  kill -KILL "$JOB"
  touch go
  record=$(echo home/cache/jobs/*/job.json)
  await 30 flock -n "${record%/*}/users" true
  jq -c '.boot_id = "an earlier boot"' "$record" >edited
  cp edited "$record"
  ASAN_OPTIONS+=:detect_leaks=0 run -0 user strace -fqy -e trace=syncfs,fsync -o calls millrace cache flush
  has "$output" "the machine restarted before write-back began"
  [[ $(grep -m 1 'sync' calls) == *"syncfs("*/home/cache\>* ]]
  grep -q 'fsync(.*/work/chmodded>' calls
  equal "$(<work/result)" new
}

@test "--sync-every writes back closed files while the job runs, but no open one" {
  start_paused --rw work --sync-every 100ms -- sh -c "exec 5>work/open; echo part >&5
    echo v1 >work/checkpoint; rm work/removed; $PAUSE; echo v2 >work/checkpoint; echo rest >&5"
  await 30 test ! -e work/removed
  equal "$(<work/checkpoint)" v1
  [[ ! -e work/open ]]
  resume
  equal "$(cat work/checkpoint work/open | xargs)" "v2 part rest"
  lacks "$(<log)" conflict
}

# Writes to ./order the names that appear in work, up to "latest".
watch_arrivals() {
  python3 - >order 3>&- <<'PYTHON' &
import ctypes, os, struct
libc = ctypes.CDLL(None)
events = libc.inotify_init()
# A file gets its name by a rename or, where that has no flags, by a link.
libc.inotify_add_watch(events, b"work", 0x80 | 0x100)
open("watching", "w").close()
seen = []
while "latest" not in seen:
    data = os.read(events, 4096)
    while data:
        length = struct.unpack_from("iIII", data)[3]
        seen.append(data[16:16 + length].rstrip(b"\0").decode())
        data = data[16 + length:]
print(*(name for name in seen if not name.startswith(".millrace-")))
PYTHON
  watcher=$!
  await 30 test -e watching
}

@test "--sync-every keeps the order in which files were closed" {
  watch_arrivals
  start_paused --rw work --sync-every 1s -- sh -c "cd work; exec 5>c 6>a 7>b
    echo x >&5; sleep 0.02; echo x >&6; sleep 0.02; echo x >&7
    exec 7>&-; exec 5>&-; exec 6>&-; echo x >latest; cd ..; $PAUSE"
  wait "$watcher"
  resume
  equal "$(<order)" "b c a latest"
}

@test "what a job closes or renames in the midst of a pass waits for the next" {
  watch_arrivals
  MILLRACE_FAULT=hold:$T/hold start_paused --out work --sync-every 100ms -- sh -c "exec 5>work/c 6>work/b
    echo x >&5; sleep 0.02; echo x >&6; sleep 0.3
    touch hold; mkdir work/tmp; until [ -s hold ]; do sleep 0.05; done
    mv work/tmp work/step; exec 6>&-; exec 5>&-; rm hold; echo x >work/latest; $PAUSE"
  wait "$watcher"
  resume
  equal "$(<order)" "step b c latest"
}

@test "--out with --sync-every follows rotating checkpoints" {
  start_paused --out work --sync-every 100ms -- sh -c "for n in 1 2 3; do
      mkdir work/tmp; echo \$n >work/tmp/model; mv work/tmp work/step\$n; sleep 0.3; rm -rf work/step\$((n - 1))
    done; $PAUSE"
  await 30 test ! -e work/step2
  resume
  equal "$(echo work/step*) $(<work/step3/model)" "work/step3 3"
  lacks "$(<log)" warning
}

@test "write-back to a network file system is seen whole by another client" {
  need_sandbox
  expect "$CHANGES"
  export CHANGES
  export -f contents
  for mode in rw out; do
    MILLRACE_HOME=$T/root on_gluster "cp -a work two/$mode
      millrace run --$mode one/$mode -- sh -ec 'cd one/$mode; eval \"\$CHANGES\"' 2>log
      sleep 1.1; contents two/$mode >seen"
    lacks "$(<log)" warning
    diff seen <(contents expected)
  done
}

@test "output is not written to a bare mount point" {
  need_sandbox
  MILLRACE_HOME=$T/root on_gluster "mkdir one/work
    millrace run --rw one/work -- sh -c 'echo precious >one/work/result; $PAUSE' 2>log &
    job=\$!; await 30 test -e ready; umount -l one; touch go
    if wait \$job; then exit 1; fi
    ls -A one >bare; slow_fs_mount '$T/one'; millrace cache flush; cp two/work/result ."
  has "$(<log)" "its file system is not mounted"
  equal "$(<bare)$(<result)" precious
}

@test "--out with --sync-every leaves a running job its files on a network file system" {
  need_sandbox
  MILLRACE_HOME=$T/root on_gluster "mkdir one/out; echo old | tee one/out/log one/out/moved
    millrace run --out one/out --sync-every 200ms -- sh -ec 'cd one/out; mv moved there
      for n in 1 2 3; do echo \$n >>log; echo \$n >>there; sleep 1.1; done
      for _ in \$(seq 300); do ! grep -qsx 3 $T/brick/out/log || break; sleep 0.1; done
      cp $T/brick/out/log $T/meanwhile'
    ls -A two/out >names; cat two/out/* >result"
  equal "$(xargs <meanwhile)" "old 1 2 3"
  equal "$(cat names result | xargs)" "log there old 1 2 3 old 1 2 3"
}

@test "--sync-every keeps the old name of a renamed file that is still open" {
  start_paused --rw work --sync-every 100ms -- sh -c "exec 5>>work/dir/sub/moved; mv work/dir work/new
    rm work/removed; $PAUSE"
  await 30 test ! -e work/removed
  sleep 0.3
  equal "$(<work/dir/sub/moved)" dir/sub/moved
  resume
  [[ ! -e work/dir && -e work/new/sub/moved ]]
  lacks "$(<log)" warning
}

@test "no shared file goes before its new name has arrived" {
  user mkdir -p other/sub
  start_paused --rw work --rw other -- sh -c "mv work/same other/sub; mv work/edited work/dir; mkdir work/edited; $PAUSE"
  chmod 555 other/sub work/dir
  resume || equal $? 1
  equal "$(cat work/same work/edited.millrace-*-old* | xargs)" "same edited"
  chmod 755 other/sub work/dir
  user millrace cache flush
  equal "$(cat other/sub/same work/dir/edited | xargs)" "same edited"
  equal "$(echo work/same* work/edited*)" "work/same* work/edited"
}

@test "a file in the user's own read-only directory is written back" {
  chmod 555 work/dir/sub
  user millrace run --rw work -- sh -c 'echo more >>work/dir/sub/moved'
  equal "$(stat -c %a work/dir/sub) $(xargs <work/dir/sub/moved)" "555 dir/sub/moved more"
}

@test "a colleague's files are as protected in the copy as they are in the original" {
  need_root
  chown "123:$TEAM_ID" work/same work/edited work/dir
  chmod 664 work/edited
  run user millrace run --rw work -- sh -c 'echo x >work/same; touch work/dir/new; echo more >>work/edited'
  equal "$(grep -c 'Permission denied' <<<"$output") $(<work/same)" "2 same"
  has "$output" "work/edited: the job changed another user's file, which now belongs to you"
  install -m 666 /dev/null work/dir/trapped
  run -0 user millrace run --rw work -- sh -c 'echo x >work/dir/trapped'
  has "$output" "stays on the shared file system: it has files that you may change in directories that you may not"
}

@test "--out tells of a late file that the job removed, and carries a directory's attributes" {
  start_paused --out work -- sh -ec "$PAUSE; rm work/late; setfattr -n user.note -v 1 work/dir"
  echo theirs | user tee work/late work/dir/other
  resume
  has "$(<log)" "work/late: conflict: the job removed it"
  equal "$(getfattr --only-values -n user.note work/dir) $(<work/late)" "1 theirs"
}

@test "an output directory that was moved away comes back as private as it was" {
  chmod 710 work
  start_paused --rw work -- sh -c "echo x >work/result; $PAUSE"
  mv work elsewhere
  resume
  has "$(<log)" "is made anew with only what the job changed"
  equal "$(stat -c %a work) $(ls work)" "710 result"
}

@test "clients that write back the same names at once lose no version" {
  need_sandbox
  on_gluster "mkdir one/out
    for job in 1 2 3 4; do
      client=one; ((job % 2)) || client=two
      MILLRACE_HOME=$T/home\$job millrace run -q --out \$client/out -- sh -c \"
        for n in \\\$(seq 40); do echo \$job-\\\$n >\$client/out/\\\$n; done
        touch ready\$job; until [ -e ready1 -a -e ready2 -a -e ready3 -a -e ready4 ]; do sleep 0.01; done\" 2>log\$job &
      jobs+=(\$!)
    done
    for job in \"\${jobs[@]}\"; do wait \$job; done"
  equal "$(cat brick/out/* | sort -u | wc -l) $(find brick/out -type f | wc -l)" "160 160"
}
