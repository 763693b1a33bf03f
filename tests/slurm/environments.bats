# The lab's 3 s would leave a stalled job no time to save after scancel.
export CLUSTER_SLURM_CONF=KillWait=20
load ../lib/slurm

# Says where the interpreter found a module of the environment, and what is mounted there.
PROBE='import subprocess, sys, tool
print(sys.prefix, tool.__file__, flush=True)
subprocess.run(["findmnt", "-no", "FSROOT,OPTIONS", "-T", tool.__file__])'

make_venv() {
  alice '/usr/bin/python3 -m venv --without-pip env; cd env/lib/python3*/site-packages; touch tool.py'
  echo "$PROBE" >probe.py
}

@test "a virtual environment runs from each node's disk, and only a dataset's stray link is warned of" {
  make_venv
  alice 'mkdir data; ln -s ../elsewhere data/stray'
  job alice -w n1,n2 <<<"#PCC -p env,data -m ro
source env/bin/activate
srun python $T/probe.py"
  equal "$(grep -c "^$W/env $W/env/lib/.*/tool.py" <<<"$OUT")" 2
  equal "$(grep -o 'disks/n.' <<<"$OUT" | sort | xargs)" "disks/n1 disks/n2"
  equal "$(grep -c warning <<<"$OUT")" 1
  has "$OUT" "$W/data: symlinks lead out of it, to data that is not staged (1, such as stray)"
}

@test "millrace run does the same, and warns on a warm start too" {
  need_user_namespaces
  make_venv
  alice 'mkdir data; ln -s ../elsewhere data/stray'
  for _ in cold warm; do
    run -0 alice "MILLRACE_HOME=$T/home millrace run -q --ro env --ro data -- env/bin/python $T/probe.py"
    has "$output" "$W/env $W/env/lib/"
    has "$output" "/home/cache/trees/"
    equal "$(grep -c warning <<<"$output")" 1
    has "$output" "$W/data: symlinks lead out of it"
  done
}

# As with pyxis, the task itself moves into the container, which has the view and not the cache.
@test "what a container saves after scancel is written back" {
  need_user_namespaces
  cat >container <<SCRIPT
mount -t tmpfs image $T/root; cd $T/root; mkdir -p usr mnt old .$T; cp -P /bin /lib* . || true
mount --rbind /usr usr; mount --bind $T .$T; mount --bind $W/\$1 mnt
pivot_root . old; mkdir proc; mount --rbind old/proc proc; umount -l old
trap 'sleep 1; echo saved >/mnt/checkpoint; exit' TERM
touch $T/in-\$1; while [ ! -e $T/go ]; do sleep 0.05 || true; done
SCRIPT
  mkdir root
  jobs=()
  for mode in rw out; do
    submit alice <<<"#PCC -p $mode -m $mode
exec unshare -Urm sh -e $T/container $mode"
    jobs+=("$JOB")
  done
  await 30 test -e in-rw -a -e in-out
  inside scancel "${jobs[@]}"
  for JOB in "${jobs[@]}"; do
    await 30 is_reported .state "done"
  done
  equal "$(shared rw/checkpoint) $(shared out/checkpoint)" "saved saved"
}
