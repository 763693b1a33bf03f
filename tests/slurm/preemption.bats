export CLUSTER_FEATURES=preemption
load ../lib/slurm

# victim PARTITION: a job that fills n1, and has written output that is still only there.
victim() {
  make_input
  submit alice -p "$1" -w n1 -c 4 --open-mode=append <<JOB
#PCC -p data -m ro
#PCC -p out -m rw
if [ -e out/checkpoint ]; then whence out/checkpoint; exit; fi
trap 'echo last >out/checkpoint; exit 1' TERM
whence data/file >out/first; $PAUSE; whence data/file
JOB
  VICTIM=$JOB
  await 30 test -e ready
}

# preempt: runs a job in its place, which must get a local copy too.
preempt() {
  job bob -p urgent -w n1 -c 4 <<<$'#PCC -p data -m ro\nwhence data/file; squeue -h -t suspended -o %i'
}

@test "a job that is preempted and requeued resumes from the checkpoint that it wrote on SIGTERM" {
  victim requeue
  preempt
  equal "$OUT" input@n1
  finish "$VICTIM"
  equal "${OUT##*$'\n'} $(shared out/first)" "last@n1 input@n1"
}

@test "a job that is preempted and cancelled has its output written back" {
  victim cancel
  preempt
  equal "$OUT" input@n1
  finish "$VICTIM"
  is_state "$VICTIM" PREEMPTED
  equal "$(shared out/checkpoint) $(shared out/first)" "last input@n1"
}

@test "a job that is preempted and suspended keeps its views, and is not written back early" {
  victim suspend
  preempt
  equal "$(xargs <<<"$OUT")" "input@n1 $VICTIM"
  run -1 is_shared out/first
  touch go
  finish "$VICTIM"
  equal "$OUT $(shared out/first)" "input@n1 input@n1"
}

@test "a job that requeues itself reads the data as it is at its second start" {
  make_input
  submit alice -w n2 --open-mode=append <<JOB
#PCC -p data -m ro
whence data/file
[ -n "\$SLURM_RESTART_COUNT" ] || { $PAUSE; scontrol requeue \$SLURM_JOB_ID; sleep 60; }
JOB
  await 30 test -e ready
  alice 'echo changed >data/file'
  touch go
  finish
  equal "$(grep @ <<<"$OUT" | xargs)" "input@n2 changed@n2"
}

@test "a requeued job never gets the views of an earlier run that nobody ended" {
  configure slurm 'manager_wait = 100ms'
  make_input
  submit alice -w n3 <<JOB
#PCC -p data -m ro
whence data/file; [ -n "\$SLURM_RESTART_COUNT" ] || { $PAUSE; }
JOB
  await 30 test -e ready
  equal "$(shared "slurm-$JOB.out")" input@n3
  control daemon_stop manager KILL
  # Without the plugin there is no epilog, as when slurmd has crashed.
  mv "$CLUSTER/etc/plugstack.conf"{,.away}
  inside scontrol requeuehold "$JOB"
  await 30 is_state "$JOB" PENDING
  mv "$CLUSTER/etc/plugstack.conf"{.away,}
  alice 'echo changed >data/file'
  inside scontrol release "$JOB"
  finish
  has "$OUT" "nothing is staged on n3"
  has "$OUT" changed@shared
}
