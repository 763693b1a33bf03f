# Jobs under job_container/tmpfs, and in cgroups too where this machine lets the cluster have some.
load ../lib/slurm
NO_CGROUPS=$(cgroups_obstacle)
export CLUSTER_FEATURES=job_container
[[ -n $NO_CGROUPS ]] || CLUSTER_FEATURES+=' cgroups'

need_cgroups() { [[ -z $NO_CGROUPS ]] || skip "$NO_CGROUPS"; }

@test "under job_container/tmpfs a job has its views, and one private /tmp for all its steps" {
  make_input
  job alice -w n1,n2 <<'JOB'
#PCC -p data -m ro
#PCC -p out -m out
findmnt -no FSROOT /tmp | tail -n 1 | grep -o containers
whence data/file >/tmp/private
srun -N 1 -w n1 cat /tmp/private
srun sh -c 'whence data/file >out/$(hostname)'
JOB
  equal "$(xargs <<<"$OUT")" "containers input@n1"
  equal "$(shared out/n1) $(shared out/n2)" "input@n1 input@n2"
  equal "$(alice "srun -Q -w n3 --bb='#PCC -p data -m ro' whence data/file")" input@n3
}

@test "another job's container does not keep a finished job's copy in use" {
  submit alice -w n1 <<<"#PCC -p out -m rw
echo x >out/file; whence out/file; $PAUSE"
  first=$JOB
  await 30 test -e ready
  submit bob -w n1 <<<"touch $T/second; sleep 60"
  await 30 test -e second
  touch go
  JOB=$first
  finish
  equal "$OUT $(shared out/file)" "x@n1 x"
  await 30 is_reported .state 'done'
  # A job is done a moment before it lets go of its copy.
  await 30 test ! -e "$CLUSTER/disks/n1/cache/current/$JOB"
  on n1 millrace cache evict --all
  equal "$(find "$CLUSTER/disks/n1/cache/trees" -name file)" ""
}

@test "a job in cgroups reads its copy, and is denied the GPU that is not its own" {
  need_cgroups
  make_input
  job alice -w n2 --gpus=1 <<JOB
#PCC -p data -m ro
srun sh -c 'whence data/file; grep -cE "(freezer|devices):.*/job_\$SLURM_JOB_ID/" /proc/self/cgroup; head -qc 0 $CLUSTER/dev/gpu? || true'
JOB
  equal "$(grep -v ^head: <<<"$OUT" | xargs)" "input@n2 2"
  equal "$(grep -o 'gpu.. for reading.*' <<<"$OUT")" "gpu1' for reading: Operation not permitted"
}

@test "in cgroups the epilog alone writes back, and a detached process does not make the job linger" {
  need_cgroups
  submit alice -w n3 <<JOB
#PCC -p out -m rw
echo x >out/file; whence out/file
(setsid sleep 600 </dev/null >/dev/null 2>&1 &); $PAUSE
JOB
  await 30 test -e ready
  control daemon_stop node-n3 KILL
  inside pkill -KILL -f "$CLUSTER/bin/millrace-worker" || true
  touch go
  await 30 is_shared out/file
  control daemons_revive
  finish
  equal "$OUT $(shared out/file)" "x@n3 x"
  await 30 is_reported .state 'done'
}

@test "a cache that job_container/tmpfs hides is named as the cause" {
  make_input
  on n1 mount --bind "$CLUSTER/local" /tmp
  sed -i.usual "1s|$CLUSTER/local/cache|/tmp/cache|" "$CLUSTER/millrace/millrace.conf"
  job alice -w n1 <<<$'#PCC -p data -m ro\nwhence data/file'
  mv "$CLUSTER/millrace/millrace.conf"{.usual,}
  # The epilog does not wait for the worker of a job without output.
  on n1 umount --lazy /tmp
  has "$OUT" input@shared
  has "$OUT" "the job's container hides the cache, /tmp/cache"
}
