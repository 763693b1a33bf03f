load ../lib/slurm

# How the name of the shared file system's type begins.
SHARED=fuse
[[ -z ${CLUSTER_ON_NFS:-} ]] || SHARED=nfs

@test "a GPU job works on the node's disk at the usual paths, and the next one copies nothing" {
  alice 'mkdir data; echo input >data/file'
  script="#SBATCH --gpus=1 -w n2
#PCC --path=$W/data --mode=ro
#PCC --path=$W/runs/42 --mode=rw --sync-every=10m
echo gpu \$CUDA_VISIBLE_DEVICES
srun findmnt -no FSROOT,OPTIONS data
findmnt -no FSROOT runs/42
touch data/refused
cat data/file >>runs/42/result"
  job alice <<<"$script"
  has "$OUT" "gpu 0"
  equal "$(grep -c disks/n2/cache/trees <<<"$OUT")" 2
  has "$OUT" "ro,nosuid,nodev"
  has "$OUT" "Read-only file system"
  lacks "$OUT$(<said)" warning
  equal "$(shared runs/42/result)" input
  # An NFS client remembers from the submission that runs was missing, until it lists the parent.
  has "$(inside ls "$W")" runs
  equal "$(inside stat -c %U "$W/runs" "$W/runs/42/result" | uniq)" alice
  equal "$(report '[.state, .nodes[0].paths[].files]')" '["done",1,0]'
  copy=$(grep ro,nosuid <<<"$OUT")

  job alice <<<"$script"
  has "$OUT" "$copy"
  equal "$(report '[.nodes[0].paths[].copied_files]')" "[0,0]"
  equal "$(shared runs/42/result | xargs)" "input input"
  equal "$(inside squeue -h -t all -j "$JOB" -O admin_comment:0)" "(null)"
}

@test "the job's output file stays the shared one, inside its staged working directory" {
  submit alice <<<"#PCC --path=. --mode=rw
echo early; echo x >result; $PAUSE"
  await 30 test -e ready
  equal "$(shared "slurm-$JOB.out")" early
  run -1 is_shared result
  touch go
  finish
  equal "$OUT$(shared result)" earlyx
}

@test "three nodes read their own copies of one listing, and each writes its own output" {
  alice 'mkdir data out; echo input >data/file; echo old >out/existing'
  submit alice -N 3 <<<"#PCC -p data -m ro
#PCC -p out -m out
srun bash -c 'cat data/file out/existing >out/\$(hostname); findmnt -no FSROOT data'; $PAUSE"
  await 30 test -e ready
  run -1 is_shared out/n1
  # Two walks would differ in their order or in their device numbers.
  equal "$(cksum "$CLUSTER"/disks/n?/cache/jobs/test-"$JOB"-*/listing-0 | cut -d ' ' -f 1 | uniq -c | xargs | cut -c 1)" 3
  touch go
  finish
  for node in n1 n2 n3; do
    has "$OUT" "disks/$node/cache"
    equal "$(shared "out/$node" | xargs)" "input old"
  done
}

@test "symbols, spaces, late lines and shell characters in paths all work" {
  alice "mkdir 'a b'; cd 'a b'; mkdir '\$(touch pwned);x' 50%q late"
  job alice --chdir "$W/a b" -o "$W/slurm-%j.out" <<'JOB'
#PCC --path='$(touch pwned);x',50%q --mode=ro
#PCC --path=%d/run-%j --mode=rw
true
#PCC --path=late --mode=ro
findmnt -no TARGET -t "$(findmnt -no FSTYPE late)" -l | grep -c 'a b/'
JOB
  equal "$OUT" 4
  is_shared "a b/run-$JOB"
  run -1 is_shared "a b/pwned"
}

@test "directives below the script's header still count" {
  alice 'mkdir data'
  job alice <<<$'set -e\n#PCC -p data -m ro\nfindmnt -no OPTIONS data'
  has "$OUT" ro,nosuid
}

@test "bad syntax is refused at submission, with the line and the cause" {
  run -1 submit alice <<<$'#SBATCH -n 1\n#PCC --path=data --mode=readonyl'
  has "$(<said)" "script:3: --mode=readonyl is not a mode"
}

@test "a missing input is a warning at submission and in the output" {
  alice 'mkdir data'
  job alice <<<$'#PCC -p absent,data -m ro\nfindmnt -no OPTIONS data'
  has "$(<said)" "$W/absent cannot be staged as things stand: it does not exist"
  has "$OUT" "millrace: warning: $W/absent stays on the shared file system: it does not exist"
  has "$OUT" ro,nosuid
  has "$(as alice millrace jobs "$JOB")" "warning: $W/absent stays"
}

@test "with --strict that fails the job before it runs" {
  job alice <<<$'#PCC -p absent -m ro --strict\necho ran'
  equal "$OUT" "millrace: error: $W/absent cannot be staged, and --strict is set: it does not exist"
  is_state "$JOB" FAILED
  equal "$(inside sinfo -h -t drain,down -o %N)" ""
}

@test "rw on several nodes warns and stays shared, or with --strict is refused" {
  job alice -N 2 <<<$'#PCC -p work -m rw\nsrun stat -f -c %T work'
  has "$(<said)" "would not see each other's writes"
  equal "$(grep -c "would not see each other's writes" <<<"$OUT") $(grep -c "$SHARED" <<<"$OUT")" "1 2"
  run -1 submit alice -N 2 <<<'#PCC -p work -m rw --strict'
  has "$(<said)" "--strict is set"
}

@test "a dataset larger than the cache gives its size and the room, and the job runs" {
  configure cache 'size = 1M'
  alice 'mkdir data; head -c 2M /dev/urandom >data/file'
  job alice <<<$'#PCC -p data -m ro\nwc -c <data/file'
  has "$OUT" "stays on the shared file system: it needs 2.0 MiB, but the cache has only 1.0 MiB free"
  has "$OUT" 2097152
}

@test "at the staging deadline the job starts on the shared file system" {
  configure cache 'bandwidth = 100K'
  configure slurm 'stage_timeout = 1s'
  control daemon_stop manager
  control daemon_start manager
  alice 'mkdir data; head -c 2M /dev/urandom >data/file'
  job alice <<<$'#PCC -p data -m ro\nwc -c <data/file'
  control daemon_stop manager
  has "$OUT" "staging took longer than the site's limit of 1s"
  has "$OUT" 2097152
}

@test "a node whose daemon is dead reads the shared file system, and the others do not" {
  control daemon_stop node-n3 KILL
  alice 'mkdir data'
  job alice -N 3 <<<$'#PCC -p data -m ro\nsrun bash -c \'echo $(hostname) $(stat -f -c %T data)\''
  has "$OUT" "warning: on n3: the job's paths stay on the shared file system: the node daemon does not answer"
  equal "$(grep -o ".*$SHARED" <<<"$OUT")" "n3 $SHARED"
  job alice -w n2,n3 <<<$'#PCC -p data -m ro --strict\necho ran'
  has "$OUT" "error: on n3: nothing is staged, and --strict is set"
  lacks "$OUT" ran
}

@test "with the manager dead a job runs and is warned, and a strict one fails" {
  configure slurm 'manager_wait = 100ms'
  control daemon_stop manager KILL
  alice 'mkdir data'
  job alice <<<$'#PCC -p data -m ro\necho it ran'
  has "$OUT" "warning: nothing is staged on n1"
  has "$OUT" "it ran"
  job alice <<<$'#PCC -p data -m ro --strict\necho it ran'
  lacks "$OUT" "it ran"
  is_state "$JOB" FAILED
}

@test "srun --bb stages too, and a job without directives is left alone" {
  alice 'mkdir data'
  has "$(alice "srun --bb='#PCC -p data -m ro' findmnt -no OPTIONS data")" ro,nosuid
  equal "$(bob 'srun findmnt -no FSTYPE -T data 2>&1')" "$(inside findmnt -no FSTYPE "$CLUSTER/shared")"
}

@test "every task of an array is staged, from one copy" {
  alice 'mkdir data; echo x >data/file'
  submit alice -w n3 --array=1-3 -o "$W/task-%a.out" <<<$'#PCC -p data -m ro\n#PCC -p out/%a -m rw\nfindmnt -no FSROOT data >out/$SLURM_ARRAY_TASK_ID/tree'
  await 60 has_ended "$JOB"
  equal "$(for task in 1 2 3; do shared "out/$task/tree"; done | uniq -c | grep -c '3 .*cache/trees')" 1
}

@test "each component of a heterogeneous job stages its own paths" {
  alice 'mkdir data body'
  job alice <<'JOB'
#SBATCH -w n1
#SBATCH hetjob
#SBATCH -w n2
#PCC -p data -m ro --strict
true
#PCC -p body -m ro
stat -f -c %T data
findmnt -no FSROOT body
srun --het-group=1 findmnt -no FSROOT data
JOB
  equal "$(grep -oE "$SHARED|disks/n.|millrace:" <<<"$OUT" | xargs)" "$SHARED disks/n1 disks/n2"
}

@test "a node that lfsccm.conf does not name does not stage" {
  echo 'NodeName=n[1-2] rwid=1 roid=1' >"$CLUSTER/etc/lfsccm.conf"
  control daemon_stop manager
  control daemon_start manager
  rm "$CLUSTER/etc/lfsccm.conf"
  alice 'mkdir data'
  job alice -w n2,n3 <<<$'#PCC -p data -m ro\ntrue'
  control daemon_stop manager
  has "$OUT" "on n3: the job's paths stay on the shared file system: the node is not in $CLUSTER/etc/lfsccm.conf"
}

@test "the site's own job_submit.lua still has its say" {
  cp "$REPO/tests/lib/site_submit.lua" "$CLUSTER/etc/job_submit.site.lua"
  control daemon_stop slurmctld
  control daemon_start slurmctld
  run -1 submit alice -J forbidden <<<'true'
  has "$(<said)" "the site forbids that name"
  job alice <<<$'#PCC -p out -m rw\necho x >out/file'
  equal "$(inside squeue -h -t all -j "$JOB" -o %k) $(shared out/file)" "seen by the site x"
}
