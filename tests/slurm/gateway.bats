load ../lib/ahead

eval "start_$(declare -f setup_file)"
setup_file() {
  start_setup_file
  use_gateway
}

has_no_jobs() { [[ -z $(ls "$CLUSTER/disks/$1/cache/jobs") ]]; }
name_gateway() { sed -i "s/gateway { host = [^;]*;/gateway { host = $1;/" "$CLUSTER/millrace/millrace.conf"; }

teardown() {
  [[ -n $OBSTACLE ]] || name_gateway n1
  cluster_teardown
}

@test "a node with no shared mount gets its data, and its results and its log come back" {
  awkward_dataset data
  alice "ln -s data alias
    mkdir -p work/{tree/deep,kept}; echo old | tee work/{changed,removed,renamed,tree/deep/file,to-dir} lone.txt"
  declare -f describe contents >tools.sh
  changes='cd work; echo new >>changed; rm removed to-dir; mv renamed kept/; rm -r tree; echo file >tree
    mkdir -p to-dir made/below; echo x >made/below/"a b"; ln -s changed link; chmod 700 kept; setfattr -n user.a -v b made'
  alice "cp -a work expected; ${changes/cd work/cd expected}"
  job alice -w n3 -e errors <<<"#PCC -p alias,lone.txt -m ro --strict
#PCC -p work -m rw --strict
source $T/tools.sh; describe alias/ | cksum; cat lone.txt; touch unstaged; $changes"
  equal "$OUT" "$(alice "source $T/tools.sh; describe data | cksum")"$'\nold'
  has "$(shared errors)" "cannot touch 'unstaged': Read-only file system"
  diff <(alice "source $T/tools.sh; contents work") <(alice "source $T/tools.sh; contents expected")
  equal "$(inside getfattr --only-values -n user.a "$W/work/made")" b
  equal "$(inside find "$W/work" "$W/errors" -printf '%u\n' | uniq)" alice
  equal "$(report '[.state, .nodes[0].paths[2].written_files > 3]')" '["done",true]'
  await 30 has_no_jobs n1
  await 30 has_no_jobs n3
  equal "$(on n3 find "$CLUSTER/shared" -type f)" ""

  job alice -w n3 <<<$'#PCC -p data -m ro\n#PCC -p work -m rw\ncat work/changed'
  has "$OUT" $'old\nnew'
  equal "$(copies)" 0/0
}

@test "the gateway has only the user's rights, and serves only the site's paths" {
  alice 'mkdir -m 700 private; mkdir data; echo open >data/open; (umask 077; echo TOPSECRET | tee data/secret private/file)'
  job alice -w n3 <<<$'#PCC -p data,private -m ro\ncat data/secret'
  equal "$OUT" TOPSECRET
  job bob -w n3 <<<$'#PCC -p data,private,/usr/share/misc -m ro\ncat data/* private/file'
  lacks "$OUT" TOPSECRET
  has "$OUT" $'open\ncat: data/secret: Permission denied'
  has "$OUT" "$W/private is missing on this node, which has no shared mount"
  has "$OUT" "it is not below the paths that the site's gateway serves"
  submit bob -w n3 -o data/open <<<$'#PCC -p data -m ro\necho planted'
  await 60 has_ended "$JOB"
  equal "$(shared data/open)" open
  has "$(as bob millrace jobs "$JOB")" "Slurm will not be able to open its output file"
}

@test "a job that spans both kinds of node merges their output, and a conflict keeps both versions" {
  alice 'mkdir out; echo old >out/both'
  submit alice -w 'n[2-3]' <<<"#PCC -p out -m out --strict
srun bash -c 'cat out/both >out/\$(hostname); [ \$(hostname) = n2 ] || echo cloud >out/both'; $PAUSE"
  await 30 test -e ready
  alice 'echo site >out/both'
  touch go
  finish
  equal "$(shared out/n2) $(shared out/n3) $(shared out/both) $(shared "out/both.conflict-$JOB")" "old old cloud site"
  has "$(as alice millrace jobs "$JOB")" "conflict: it changed on the shared file system too"
}

@test "--sync-every and the log go back during the job, without the files that are still open" {
  submit alice -w n3 <<<"#PCC -p out -m rw --sync-every=300ms
echo working; exec 5>out/open; echo half >&5; echo 1 >out/first
until [ -e $T/next ]; do sleep 0.05; done; echo 2 >out/second; rm out/first; $PAUSE; echo done"
  await 30 is_shared out/first
  touch next
  await 30 is_shared out/second
  await 30 test ! -e "$CLUSTER/brick/${W##*/}/out/first"
  run -1 is_shared out/open
  await 30 grep -q working "$CLUSTER/brick/${W##*/}/slurm-$JOB.out"
  touch go
  finish
  equal "$(xargs <<<"$OUT") $(shared out/open)" "working done half"
}

@test "output waits on the node while the gateway is down, and on the gateway while write-back fails" {
  submit alice -w n3 <<<"#PCC -p out -m rw
echo result >out/file; echo said; $PAUSE"
  await 30 test -e ready
  first=$JOB
  submit alice -w n2 -d "afterok:$JOB" <<<'cat out/file'
  follower=$JOB JOB=$first
  control daemon_stop node-n1 KILL
  configure slurm 'epilog_wait = 1s'
  block
  touch go
  await 30 is_reported .state write-back-failed
  has "$(report '.nodes[0].error')" "the gateway n1: cannot connect"
  control daemon_start node-n1
  on n3 millrace cache flush
  says_gateway() { [[ $(report '.nodes[0].error') == "on the gateway n1, $W/out was not written back"* ]]; }
  await 30 says_gateway
  equal "$(state "$follower")" PENDING
  unblock n1
  await 30 is_shared out/file
  on n3 millrace cache flush
  finish "$follower"
  equal "$OUT" result
  has "$(shared "slurm-$first.out")" said
}

@test "a gateway that is named by an alias is explained, and a write-back takes up the mended name" {
  submit alice -w n3 <<<"#PCC -p out -m rw
echo result >out/file; $PAUSE"
  await 30 test -e ready
  control daemon_stop node-n1 KILL
  configure slurm 'epilog_wait = 1s'
  touch go
  await 30 is_reported .state write-back-failed
  name_gateway 127.0.0.11
  control daemon_start node-n1
  says_name() { on n3 millrace cache flush && [[ $(report '.nodes[0].error') == *"must be that machine's own host name"* ]]; }
  await 30 says_name
  run -1 inside millrace doctor
  has "$output" "on 127.0.0.11: that is not the gateway's own host name"
  name_gateway n1
  on n3 millrace cache flush
  await 30 is_shared out/file
  finish
}

@test "staging resumes when the gateway's daemon comes back" {
  dataset data 40 1M
  configure cache 'bandwidth = 15M'
  submit alice -w n3 <<<$'#PCC -p data -m ro --strict\ncat data/* | cksum'
  await 30 sh -c "ls $CLUSTER/disks/n3/cache/trees/*/data | grep -q '^f000'"
  control daemon_stop node-n1 KILL
  control daemon_start node-n1
  finish
  equal "$OUT" "$(alice 'cat data/* | cksum')"
}

@test "each task of an array gets its own log" {
  dataset data 1 1K
  submit alice -w n3 --array 1-2 <<<$'#PCC -p data -m ro\necho task $SLURM_ARRAY_TASK_ID $(ls data)'
  await 60 is_state "$JOB" COMPLETED
  equal "$(shared "slurm-${JOB}_1.out"), $(shared "slurm-${JOB}_2.out")" "task 1 f00000, task 2 f00000"
}

@test "a job and its steps start in their own directories, and names through a symlink lead to all their data" {
  alice 'mkdir -p logs home/{data/sub,work/deep}; echo top >home/data/top; echo sub >home/data/sub/file; ln -s data home/alias'
  submit alice -w n3 -D "$W/home" -o ../logs/out <<<'#PCC -p alias/sub,alias -m ro
#PCC -p work -m rw
pwd; cat alias/top alias/sub/file; cd work; srun pwd; cd deep; srun touch made 2>/dev/null'
  await 60 has_ended "$JOB"
  equal "$(shared logs/out | xargs)" "$W/home top sub $W/home/work"
  is_shared home/work/deep/made
  await 30 has_no_jobs n3
  equal "$(on n3 ls -A "$CLUSTER/shared")" ""
}

@test "a log keeps the job's umask, and loses nothing when it is emptied or its directory is removed" {
  alice 'mkdir data logs'
  umask 027
  submit alice -w n3 -o logs/out -e errors <<<"#PCC -p data -m ro
echo first; $PAUSE; echo 'second, and longer' >/dev/stdout"
  await 30 grep -qs first "$CLUSTER/brick/${W##*/}/logs/out"
  equal "$(inside stat -c %a "$W/logs/out")" 640
  # For a second, the gateway's client goes on knowing the directory by its old name.
  alice 'mv logs earlier; sleep 1.5'
  touch go
  await 30 has_ended "$JOB"
  equal "$(shared logs/out)" "second, and longer"
  equal "$(inside stat -c %a "$W/errors")" 640
}

@test "--sync-every loses no file of a directory that is renamed, or renamed and put back" {
  alice 'mkdir -p out/{back,busy}; echo kept | tee out/{back,busy}/file out/gone'
  submit alice -w n3 <<<"#PCC -p out -m rw --sync-every=1s
cd out; exec 5>>busy/file; mv busy moved; rm gone
until [ -e $T/next ]; do sleep 0.05; done; mv back away; touch back; $PAUSE; rm back; mv away back"
  await 30 test ! -e "$CLUSTER/brick/${W##*/}/out/gone"
  touch next
  await 30 is_shared out/away/file
  is_shared out/busy/file || is_shared out/moved/file || lost=busy
  touch go
  finish
  equal "${lost-}$(cd "$CLUSTER/brick/${W##*/}/out" && grep -r . | sort | xargs)" "back/file:kept moved/file:kept"
}

@test "--sync-every lets no file overtake one that the gateway cannot write" {
  alice 'mkdir -p out/state'
  submit alice -w n3 <<<"#PCC -p out -m rw --sync-every=300ms
touch $T/began; until [ -e $T/next ]; do sleep 0.05; done; echo 1 >out/state/first; echo 2 >out/latest; $PAUSE"
  await 30 test -e began
  on n1 chmod 555 "$W/out/state"
  touch next
  await 30 grep -rqs --include=warnings 'will try again' "$CLUSTER/disks/n3/cache/jobs"
  sleep 0.7
  is_shared out/latest && overtook=yes
  on n1 chmod 755 "$W/out/state"
  await 30 is_shared out/latest
  equal "${overtook-}$(shared out/state/first)" 1
}

@test "hard links come back as links, to a gateway that must evict idle data for them" {
  on n1 mount -t tmpfs -o size=8m,mode=700 small "$CLUSTER/local/cache"
  restart node-n1
  dataset idle 5 1M
  alice 'mkdir out; echo old >out/one; ln out/one out/two'
  on n1 millrace cache warm --quiet "$W/idle"
  job alice -w n3 <<<$'#PCC -p out -m rw\ncd out; echo new >>one; head -c 4M /dev/urandom >big; ln big same'
  await 30 has_no_jobs n1
  on n1 umount -l "$CLUSTER/local/cache"
  restart node-n1
  alice 'cd out; [[ one -ef two && big -ef same ]]'
  equal "$(shared out/two | xargs) $(shared out/same | wc -c)" "old new 4194304"
}

@test "the suspend wrapper does not wait for what the site's program leaves running" {
  printf '#!/bin/sh\n(%s) &\necho "no such machine: $1"; exit 3\n' "$PAUSE" | install -m 755 /dev/stdin off
  configure slurm "suspend_program = $T/off"
  run -1 inside timeout 10 millrace slurm suspend n2
  has "$output" "exited with 3: no such machine: n2"
}

@test "a twin whose node is lost stays until an administrator discards it" {
  submit alice -w n3 <<<"#PCC -p out -m rw
$PAUSE"
  await 30 test -e ready
  has "$(on n1 millrace jobs --local "$JOB")" "relay for job $JOB of alice, run 1: running"
  twin=$(ls "$CLUSTER/disks/n1/cache/jobs")
  has "$twin" -via-n3-
  # As another of the job's nodes would have left it.
  other=$CLUSTER/disks/n1/cache/jobs/${twin/n3/n4}
  mkdir made
  jq '.key |= sub("n3"; "n4") | .paths = []' "${other/-n4-/-n3-}/job.json" >made/job.json
  mv made "$other"
  run -1 on n1 millrace cache discard "$JOB"
  has "$output" "name one by its key, such as $twin or"
  on n1 millrace cache discard "${other##*/}"
  on n1 millrace cache discard "$JOB"
  has_no_jobs n1
}
