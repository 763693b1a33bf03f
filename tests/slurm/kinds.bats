# The ways of asking Slurm for a job.
export CLUSTER_FEATURES='gpu_sharing' CLUSTER_MILLRACE_CONF='epilog_wait = 1s'
load ../lib/slurm

READ='#PCC -p data -m ro'

@test "an array whose tasks run at once on several nodes makes one copy on each" {
  alice 'mkdir data; echo input >data/only-once'
  submit alice --array=1-6 -c 2 -o "$W/task-%a.out" <<<"$READ
echo \$(hostname) \$(whence data/only-once); touch $T/task-\$SLURM_ARRAY_TASK_ID; $PAUSE"
  for task in {1..6}; do await 30 test -e "task-$task"; done
  for node in n1 n2 n3; do
    equal "$(find "$CLUSTER/disks/$node/cache/trees" -name only-once -printf '%i\n' | sort -u | wc -l)" 1
  done
  touch go
  await 60 has_ended "$JOB"
  equal "$(for task in {1..6}; do shared "task-$task.out"; done | sort | uniq -c | xargs)" \
    "2 n1 input@n1 2 n2 input@n2 2 n3 input@n3"
}

@test "with aftercorr each task reads a local copy of what its own predecessor wrote" {
  submit alice -w n1 --array=1-2 -o /dev/null <<<"#PCC -p out/%a -m rw
touch $T/task-\$SLURM_ARRAY_TASK_ID; $PAUSE; echo \$SLURM_ARRAY_TASK_ID >out/\$SLURM_ARRAY_TASK_ID/file"
  first=$JOB
  await 30 test -e task-1
  submit alice -w n2 --array=1-2 -d "aftercorr:$first" -o "$W/task-%a.out" <<<$'#PCC -p out/%a -m ro\nwhence out/$SLURM_ARRAY_TASK_ID/file'
  inside chmod 555 "$W/out/1"
  sleep 1.1
  touch go
  await 30 is_state "${first}_1" STAGE_OUT
  sleep 3
  is_state "${JOB}_1" PENDING
  inside chmod 755 "$W/out/1"
  on n1 millrace cache flush
  await 60 has_ended "$JOB"
  equal "$(shared task-1.out) $(shared task-2.out)" "1@n2 2@n2"
}

@test "sbatch takes directives from --bb and --bbf, beside the script's own" {
  make_input
  alice "cp -r data more; echo '$READ' >directives"
  for option in "--bb=$READ" --bbf=directives; do
    job alice -w n1 --export=NONE "$option" <<<"#PCC -p more -m ro
$TOP/bin/whence data/file; $TOP/bin/whence more/file"
    equal "$(xargs <<<"$OUT")" "input@n1 input@n1"
  done
}

@test "under salloc every step has the views, and the output is written back at its end" {
  make_input
  alice "printf '%s\n' '$READ' '#PCC -p out -m rw' >directives"
  run -0 alice "salloc -Q -w n2 --bbf=directives sh -c '
    whence data/file; srun whence data/file; srun cp data/file out; srun whence out/file'"
  equal "$(xargs <<<"$output")" "input@shared input@n2 input@n2"
  await 30 is_shared out/file
}

@test "salloc's interactive shell has the views, and shows the warnings" {
  make_input
  sed '$a LaunchParameters=use_interactive_step' "$SLURM_CONF" >"$CLUSTER/etc/interactive.conf"
  run -0 alice "SHELL=/bin/sh SLURM_CONF=$CLUSTER/etc/interactive.conf script -qec \
    \"salloc -w n3 --bb='#PCC -p data,absent -m ro'\" /dev/null <<<'whence data/file; exit'"
  has "$output" input@n3
  has "$output" "absent stays on the shared file system"
}

@test "srun --bb stages on each of its nodes, and srun --jobid joins a running job's views" {
  make_input
  equal "$(alice "srun -Q -N 2 -w n1,n3 --bb='$READ' whence data/file" | sort | xargs)" "input@n1 input@n3"
  submit alice -w n2 <<<"#PCC -p out -m rw
echo unsaved >out/file; $PAUSE"
  await 30 test -e ready
  equal "$(alice "srun --jobid=$JOB --overlap whence out/file")" unsaved@n2
}

@test "with --gpus and --gpus-per-task each task has its GPUs and its node's copy" {
  make_input
  script="$READ
srun sh -c 'echo \$(whence data/file):\$CUDA_VISIBLE_DEVICES' | sort"
  submit alice -w n1,n2 -n 4 --gpus-per-task=1 <<<"$script"
  per_task=$JOB
  job alice -w n3 --gpus=2 <<<"$script"
  equal "$OUT" input@n3:0,1
  finish "$per_task"
  equal "$(xargs <<<"$OUT")" "input@n1:0 input@n1:1 input@n2:0 input@n2:1"
}

@test "jobs that share a GPU through MPS or shards share a copy, and not their output" {
  make_input
  jobs=()
  for gres in mps:50 mps:50 shard:2 shard:2; do
    submit alice "--gres=$gres" <<<"$READ
#PCC -p out -m out
echo x >out/\$SLURM_JOB_ID; touch $T/\$SLURM_JOB_ID; $PAUSE
echo \$(whence data/file) \$CUDA_MPS_ACTIVE_THREAD_PERCENTAGE \$SLURM_SHARDS_ON_NODE \$(stat -c %i data/file)
ls out >$T/saw-\$SLURM_JOB_ID; until [ -e $T/end ]; do sleep 0.05; done"
    jobs+=("$JOB")
  done
  for JOB in "${jobs[@]}"; do await 30 test -e "$JOB"; done
  touch go
  for JOB in "${jobs[@]}"; do await 30 test -s "saw-$JOB"; done
  touch end
  seen=()
  for JOB in "${jobs[@]}"; do
    finish
    seen+=("$OUT")
    equal "$(<"saw-$JOB") $(shared "out/$JOB")" "$JOB x"
  done
  has "${seen[0]}" "input@n2 50 "
  has "${seen[2]}" "input@n3 2 "
  equal "${seen[1]}, ${seen[3]}" "${seen[0]}, ${seen[2]}"
}
