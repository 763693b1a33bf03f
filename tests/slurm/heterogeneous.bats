export CLUSTER_MILLRACE_CONF='epilog_wait = 1s'
load ../lib/slurm

READ='#PCC -p data -m ro'

@test "a step across a heterogeneous job reads local copies, and followers wait for every component" {
  make_input
  submit alice <<JOB
#SBATCH -w n1
$READ
#SBATCH hetjob
#SBATCH -w n2
$READ
#PCC -p out -m out
$PAUSE
srun --het-group=0,1 whence data/file | sort
srun --het-group=1 sh -c 'echo second >out/file'
JOB
  first=$JOB
  await 30 test -e ready
  alice "srun -Q -w n3 -d afterok:$first --bb='#PCC -p out -m ro' whence out/file" >interactive 2>&1 3>&- &
  srun=$!
  submit alice <<JOB
#SBATCH -w n1 -d afterok:$first
#SBATCH hetjob
#SBATCH -w n3
#PCC -p out -m ro
srun --het-group=1 whence out/file
JOB
  block
  touch go
  await 30 is_state $((first + 1)) STAGE_OUT
  sleep 3
  is_state "$JOB" PENDING
  unblock n2
  finish
  wait "$srun"
  equal "$OUT $(<interactive)" "second@n3 second@n3"
  equal "$(shared "slurm-$first.out" | head -n 2 | xargs)" "input@n1 input@n2"
}

@test "a component whose node could not stage is warned, or with --strict does not run" {
  for node in n1 n2; do control daemon_stop "node-$node" KILL; done
  make_input
  job alice <<JOB
#SBATCH -w n1
$READ
#SBATCH hetjob
#SBATCH -w n2
$READ --strict
#SBATCH hetjob
#SBATCH -w n3
$READ
srun --het-group=0,2 whence data/file >$T/lax 2>&1
srun --het-group=1,2 whence data/file >$T/strict 2>&1
JOB
  has "$(<lax)" "warning: nothing is staged on n1"
  equal "$(grep @ lax | sort | xargs)" "input@n3 input@shared"
  has "$(<strict)" "error: nothing is staged on n2, and --strict is set"
  lacks "$(<strict)" @shared
}

@test "each component of a heterogeneous srun has its own --bb" {
  make_input
  equal "$(alice "srun -w n1 --bb='$READ' whence data/file : -w n2 whence data/file : -w n3 --bb='$READ' whence data/file" |
    sort | xargs)" "input@n1 input@n3 input@shared"
}
