export CLUSTER_MILLRACE_CONF='epilog_wait = 1s; node_wait = 3s'
load ../lib/slurm

has_no_pins() { [[ $(on "$1" millrace cache list --json | jq 'any(.datasets[]; .in_use)') == false ]]; }

@test "after scancel, write-back waits for a job that is still writing" {
  submit alice <<<"#PCC -p out -m rw
trap '' TERM; touch $T/ready; while [ ! -e $T/go ]; do sleep 0.05; done; sleep 1; echo late >out/file"
  await 30 test -e ready
  inside scancel "$JOB"
  touch go
  finish
  equal "$(shared out/file)" late
}

@test "scancel --hurry drops no output" {
  submit alice <<<"#PCC -p out -m rw
echo x >out/file; $PAUSE"
  await 30 test -e ready
  inside scancel --hurry "$JOB"
  await 30 is_shared out/file
}

@test "a job cancelled while it is staged leaves nothing pinned, though its teardown is lost" {
  cp "$CLUSTER/etc/burst_buffer.lua" usual.lua
  echo 'slurm_bb_job_teardown = slurm_bb_setup' >>"$CLUSTER/etc/burst_buffer.lua"
  configure cache 'bandwidth = 100K'
  alice 'mkdir data; head -c 5M /dev/urandom >data/file'
  submit alice -w n1 <<<$'#PCC -p data -m rw\ntrue'
  await 30 is_reported .state staging
  inside scancel "$JOB"
  await 30 is_reported .state 'done'
  await 30 has_no_pins n1
  equal "$(shared data/file | wc -c)" 5242880
}

@test "a requeued job finds its first run's output on another node" {
  submit alice -w n1 <<<"#PCC -p out -m rw
echo \$(hostname) >>out/log; whence out/log | tail -n 1; [ -n \"\$SLURM_RESTART_COUNT\" ] || { $PAUSE; }"
  await 30 test -e ready
  inside scontrol requeuehold "$JOB"
  await 30 is_state "$JOB" PENDING
  inside scontrol update "JobId=$JOB" ReqNodeList=n2
  inside scontrol release "$JOB"
  finish
  equal "$(shared out/log | xargs) $OUT" "n1 n2 n2@n2"
  equal "$(inside millrace jobs --json "$JOB" | jq -c '[.jobs[] | .restarts, .state]')" '[0,"done",1,"done"]'
}

@test "every kind of follower waits for a write-back that outlasts the epilog" {
  submit alice -w n1 -J chain <<<"#PCC -p out -m rw
echo ok >out/first; $PAUSE"
  good=$JOB
  submit alice -w n1 <<<"#PCC -p out -m out
echo failed >out/second; touch $T/ready2; $PAUSE; exit 1"
  bad=$JOB
  await 30 test -e ready -a -e ready2
  followers=()
  for options in "-d afterok:$good" "-d afterany:$good" "-J chain -d singleton" "-d afterok:$good?afternotok:$good"; do
    read -ra words <<<"$options"
    submit alice -w n2 "${words[@]}" <<<'cat out/first'
    followers+=("$JOB")
  done
  submit alice -w n2 --hold <<<'cat out/first'
  alice "scontrol update job=$JOB dependency=afterok:$good; scontrol release $JOB"
  followers+=("$JOB")
  submit bob -w n3 -d "afternotok:$bad" <<<$'cat out/second'
  other_user=$JOB
  submit alice -w n3 -d "afterany:$good" <<<$'#PCC -p out -m ro\ncat out/first'
  followers+=("$JOB")

  block
  touch go
  await 30 is_state "$good" STAGE_OUT
  sleep 4
  for JOB in "${followers[@]}" "$other_user"; do is_state "$JOB" PENDING; done
  JOB=$good
  await 30 is_reported .state write-back-failed
  has "$(as alice millrace jobs "$good")" "out was not written back, and the output is safe in"
  has "$(shared "slurm-$good.out")" "out/first: cannot create it: Permission denied"
  run -1 on n1 millrace cache evict --all

  unblock
  for JOB in "${followers[@]}"; do
    finish
    equal "$OUT" ok
  done
  finish "$other_user"
  equal "$OUT" failed
}

@test "the follower of an array waits for every task, also while the manager is away" {
  configure slurm 'manager_wait = 100ms'
  submit alice -w n1 --array=1-2 -o "$W/task-%a.out" <<<"#PCC -p out -m out
[ \$SLURM_ARRAY_TASK_ID = 2 ] || { echo x >out/file; $PAUSE; }"
  array=$JOB
  await 30 test -e ready
  submit alice -w n2 -d "afterok:$array" <<<'cat out/file'
  block
  touch go
  await 30 is_state "${array}_1" STAGE_OUT
  # Until its disk is synced, the node would tell the hook that the task still runs.
  await 30 grep -q "will be tried again" "$CLUSTER/brick/${W##*/}/task-1.out"
  control daemon_stop manager KILL
  sleep 4
  is_state "$JOB" PENDING
  unblock
  finish
  equal "$OUT" x
}

@test "write-back needs neither daemon" {
  configure slurm 'manager_wait = 100ms'
  submit alice -w n1 <<<"#PCC -p out -m rw
$PAUSE; srun bash -c 'echo x >out/file; findmnt -no FSROOT out'"
  await 30 test -e ready
  control daemon_stop manager KILL
  control daemon_stop node-n1 KILL
  touch go
  finish
  has "$OUT" cache/trees
  await 30 is_shared out/file
  control daemons_revive
  await 30 is_reported .state 'done'
}

@test "staging, --sync-every and write-back survive a restart of everything" {
  configure cache 'bandwidth = 1M'
  alice 'mkdir out; head -c 3M /dev/urandom >out/large'
  kill_everything() {
    for name in manager node-n1; do control daemon_stop "$name" KILL; done
    inside pkill -KILL -f "$CLUSTER/bin/millrace-worker" || true
    control daemons_revive
  }
  submit alice -w n1 <<<"#PCC -p out -m rw --sync-every=200ms --strict
echo one >out/a; $PAUSE; echo two >out/b; until [ -e $T/end ]; do sleep 0.05; done; echo three >out/c"
  await 30 is_reported '.nodes[0].created_at > 0' true
  kill_everything
  await 30 is_shared out/a
  kill_everything
  # Killed, slurmctld would forget the last five seconds, and start the job a second time.
  control daemon_stop slurmctld
  control daemons_revive
  touch go
  await 30 is_shared out/b
  touch end
  finish
  equal "$OUT$(shared out/a)$(shared out/b)$(shared out/c)" onetwothree
  equal "$(inside ls -A "$W/out" | xargs)" "a b c large"
}

@test "a restart of slurmctld during a long write-back still holds the follower" {
  submit alice -w n1 <<<"#PCC -p out -m rw
echo x >out/file; $PAUSE"
  first=$JOB
  await 30 test -e ready
  submit alice -w n2 -d "afterok:$first" <<<'cat out/file'
  block
  touch go
  await 30 is_state "$first" STAGE_OUT
  control daemon_stop slurmctld
  control daemons_revive
  sleep 3
  is_state "$JOB" PENDING
  unblock
  await 90 has_ended "$JOB"
  finish
  equal "$OUT" x
}

@test "a conflict is told in the job's output file" {
  alice 'mkdir out; echo original >out/file'
  submit alice <<<"#PCC -p out -m rw
echo job >out/file; $PAUSE"
  await 30 test -e ready
  alice 'echo other >out/file'
  touch go
  finish
  has "$OUT" "the other version is kept as file.conflict-$JOB"
  equal "$(shared out/file) $(shared "out/file.conflict-$JOB")" "job other"
}

@test "nodes that write the same file all keep their versions, and the owner hears of it" {
  job alice -N 3 <<<$'#PCC -p out -m out\nsrun bash -c "hostname >out/same"'
  equal "$(cat "$CLUSTER/brick/${W##*/}"/out/same* | sort | xargs)" "n1 n2 n3"
  has "$OUT" "out/same: conflict"
  lacks "$OUT" error
}

@test "the owner hears of a conflict on a node other than the script's" {
  submit alice -w 'n[1-2]' <<<"#PCC -p out -m out
srun -N 1 -w n2 bash -c 'echo job >out/file'; $PAUSE"
  await 30 test -e ready
  alice 'echo other >out/file'
  touch go
  finish
  has "$OUT" "out/file: conflict"
}

@test "what a process writes after it has escaped Slurm is written back too" {
  job alice <<<"#PCC -p out -m rw
echo x >out/early; (setsid bash -c '$PAUSE; echo x >out/late' </dev/null >/dev/null 2>&1 &)
until [ -e $T/ready ]; do sleep 0.05; done"
  await 30 is_reported .state lingering
  is_shared out/early
  touch go
  await 30 is_shared out/late
}

@test "output that a restart of the node left behind is written back, and overwrites nothing" {
  alice 'mkdir out; echo original >out/file'
  submit alice -w n1 <<<"#PCC -p out -m rw
echo stale >out/file; echo only >out/new; $PAUSE"
  await 30 test -e ready
  alice 'echo newer >out/file'
  record=$(echo "$CLUSTER/disks/n1/cache/jobs/test-$JOB-"*/job.json)
  jq -c '.boot_id = "an earlier boot"' "$record" >"$record.edited"
  # In one step: the daemon takes an empty record for what a crash has left.
  mv "$record.edited" "$record"
  await 30 is_shared "out/file.conflict-$JOB"
  await 30 is_shared out/new
  equal "$(shared out/file) $(shared "out/file.conflict-$JOB")" "newer stale"
}
