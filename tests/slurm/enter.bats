load ../lib/slurm

# login NODE SCRIPT: runs shell text as alice in $W, as an ssh login to that node would.
login() { on "$1" env --chdir="$W" setpriv --reuid=alice --regid=alice --init-groups bash -ec "$2"; }
WHERE='sh -c "echo \$(hostname) \$SLURM_JOB_ID \$(findmnt -no FSROOT data | grep -o disks/n.)"'

@test "a login enters a job on its own node, or the first, or the one that it names" {
  alice 'mkdir data'
  submit alice -w n2,n3 --gpus=4 <<<$'#PCC -p data -m ro\n'"$PAUSE"
  await 30 test -e ready
  equal "$(alice "millrace enter $JOB -- $WHERE")" "n2 $JOB disks/n2"
  equal "$(login n3 "millrace enter $JOB -- $WHERE")" "n3 $JOB disks/n3"
  equal "$(login n1 "millrace enter $JOB --node n3 -- $WHERE")" "n3 $JOB disks/n3"
  # As in the shell of some other job.
  equal "$(alice "SLURM_JOB_ID=999 SLURM_GPUS=8 SLURM_LABELIO=1 millrace enter $JOB -- \
    sh -c 'echo \$CUDA_VISIBLE_DEVICES \$SLURM_TIME_FORMAT'")" 0,1

  run -1 alice "millrace enter -w n1 $JOB"
  has "$output" "job $JOB is not running on n1; it has n[2-3]"
  run -1 bob "millrace enter $JOB -- touch entered"
  has "$output" "job $JOB is another user's"
  run -1 is_shared entered
  run -1 alice "millrace enter 99999"
  has "$output" "Slurm knows no job 99999"
  submit alice --hold <<<true
  run -1 alice "millrace enter $JOB"
  has "$output" "job $JOB has not started yet"
}

@test "a program is a clean pipe, a terminal gets a shell, and the job's end saves what they wrote" {
  submit alice <<<$'#PCC -p work -m rw\n#PCC -p data -m rw\necho job >work/a; '"$PAUSE"
  await 30 test -e ready
  head -c 1M /dev/urandom >bytes
  alice "millrace enter $JOB -- cat" <bytes >echoed
  cmp bytes echoed
  run -7 alice "millrace enter $JOB -- sh -c 'test -t 1 || printf \"[%s]\" \"\$@\"; exit 7' sh : '' -n 'a b'"
  has "$output" "[:][][-n][a b]"
  run -127 alice "millrace enter $JOB -- ./no-such-program"
  has "$output" "cannot run ./no-such-program"
  echo 'test -t 0 -a -t 1 && echo "$(cat work/a) terminal" >work/b; exit' |
    alice "SHELL=/bin/sh script -qec 'millrace enter $JOB' /dev/null"

  # An editor's protocols wait for answers that end in no newline.
  alice "millrace enter $JOB -- sh -c 'cat work/b >work/c; printf answer; exec sleep 100'" \
    >answer 2>&1 </dev/null 3>&- &
  await 30 grep -q answer answer
  run -1 is_shared work/c
  touch go
  finish
  wait $! || true
  equal "$(shared work/c)" "job terminal"
  run -1 alice "millrace enter $JOB"
  has "$output" "job $JOB has ended (COMPLETED)"
}

@test "an array's tasks and a heterogeneous job's components are entered by Slurm's names" {
  alice 'mkdir data'
  submit alice <<<"#SBATCH -w n1
#SBATCH hetjob
#SBATCH -w n2 -n 2 --gpus-per-task=1
#PCC -p data -m ro
$PAUSE"
  het=$JOB
  submit alice --array=1-2 -w n3 <<<"#PCC -p task-%j -m rw
echo \$SLURM_ARRAY_TASK_ID >task-\$SLURM_JOB_ID/mine; touch $T/task-\$SLURM_ARRAY_TASK_ID
while [ ! -e $T/go ]; do sleep 0.05; done"
  await 30 test -e ready -a -e task-1 -a -e task-2

  equal "$(alice "millrace enter $het -- $WHERE")" "n1 $het"
  has "$(alice "millrace enter $het+1 -- $WHERE")" "disks/n2"
  has "$(alice "millrace enter $((het + 1)) -- $WHERE")" "disks/n2"
  has "$(login n2 "millrace enter $het -- $WHERE")" "disks/n2"
  equal "$(alice "millrace enter $het+1 -- printenv CUDA_VISIBLE_DEVICES")" 0,1
  for task in 1 2; do
    equal "$(alice "millrace enter ${JOB}_$task -- sh -c 'cat task-*/mine'")" $task
  done
  run -1 alice "millrace enter $JOB"
  has "$output" "is an array with 2 running tasks; name one, such as ${JOB}_"
  for id in "${JOB}_3" "$het+2" "${het}_0" "$JOB+0"; do
    run -1 alice "millrace enter $id"
    has "$output" "Slurm knows no job $id"
  done
}
