# Apptainer and a conda environment, both from conda-forge, under Slurm and under millrace run.
# Apptainer runs in a user namespace, and unpacks images, which needs no access to /dev/fuse.
load ../lib/slurm
load ../lib/conda

# shellcheck disable=SC2034 # bats reads it. The first run downloads.
BATS_TEST_TIMEOUT=1800

need_apptainer() {
  need_user_namespaces
  "$REPO/scripts/install-packages" busybox || skip "busybox-static cannot be installed"
  [[ -e $TOP/apptainer/bin/apptainer ]] || conda_create "$TOP/apptainer" apptainer
  export PATH=$TOP/apptainer/bin:$PATH APPTAINER_SILENT=true APPTAINER_TMPDIR=$T
  if [[ ! -e $TOP/image.sif ]]; then
    mkdir -p root/bin
    cp /bin/busybox root/bin
    for name in sh cat grep sleep touch; do ln -s busybox "root/bin/$name"; done
    HOME=$T apptainer build "$TOP/image.sif" root
  fi
  alice "mkdir data out; echo input >data/file; cp $TOP/image.sif ."
}

# In the container: changes the output, and lists the mounts on the job's paths.
INSIDE='cat data/file >>work/result; cat data/file >>out/result; touch data/refused
grep -E "/(data|work|out|image.sif) [a-z,]+ " /proc/self/mountinfo'

# views_held OUTPUT CACHE
views_held() {
  has "$1" "data/refused: Read-only file system"
  lacks "$1" "millrace: warning"
  grep -qE "$2/trees/[^ ]*/data $W/data ro" <<<"$1"
  grep -qE "$2/trees/[^ ]*/data $W/work rw" <<<"$1"
  grep -qE "$W/out rw.* overlay " <<<"$1"
  grep -qE "$2/trees/[^ ]*/data/image.sif $W/image.sif ro" <<<"$1"
  equal "$(shared work/result) $(shared out/result)" "input input"
}

@test "under Slurm, a staged image runs, with the views that lie below a bound directory" {
  need_apptainer
  echo "$INSIDE; $PAUSE" >inside.sh
  submit alice -w n2 <<<"#PCC -p image.sif,data -m ro
#PCC -p work -m rw
#PCC -p out -m out
srun apptainer exec --unsquash --bind $CLUSTER/shared,$T image.sif sh $T/inside.sh"
  await 60 test -e ready
  run -1 is_shared work/result
  equal "$(alice "millrace enter $JOB -- apptainer exec --unsquash --contain --bind work:/mnt image.sif cat /mnt/result")" input
  touch go
  finish
  views_held "$OUT" disks/n2/cache
}

@test "under millrace run, the same holds through Apptainer's own binding of the working directory" {
  need_apptainer
  echo "$INSIDE; $PAUSE" >inside.sh
  export MILLRACE_HOME=$T/home
  alice "millrace run -q --ro image.sif --ro data --rw work --out out -- \
    apptainer exec --unsquash --bind $T image.sif sh $T/inside.sh" >log 2>&1 3>&- &
  await 60 test -e ready
  run -1 is_shared work/result
  id=$(alice 'millrace jobs --local --json' | jq -r '.jobs[-1].id')
  equal "$(alice "millrace enter $id -- cat work/result")" input
  touch go
  wait $!
  export MILLRACE_HOME=$CLUSTER/millrace
  views_held "$(<log)" home/cache
}

@test "what a container saves after scancel is written back" {
  need_apptainer
  echo "trap 'sleep 1; echo saved >/mnt/checkpoint; exit' TERM; $PAUSE" >inside.sh
  submit alice <<<"#PCC -p out -m out
exec apptainer exec --unsquash --contain --bind out:/mnt,$T image.sif sh $T/inside.sh"
  await 60 test -e ready
  inside scancel "$JOB"
  await 30 is_reported .state "done"
  equal "$(shared out/checkpoint)" saved
}

@test "a staged image is mounted without unpacking, by a user who may open /dev/fuse" {
  need_apptainer
  run -0 inside env --chdir="$W" "HOME=$T" "MILLRACE_HOME=$TOP/root" millrace run -q --ro image.sif -- \
    apptainer exec --userns image.sif sh -c 'grep image.sif /proc/self/mountinfo; cat /proc/*/comm || true'
  has "$output" "/data/image.sif $W/image.sif ro"
  has "$output" squashfuse
}

@test "a conda environment runs from the local disk, without warnings" {
  need_user_namespaces
  # The sandbox has no network, so it is made outside, for the path that it will have inside.
  conda_create "$T/env" python --relocate-prefix "$W/env"
  inside cp -a "$T/env" "$W/env"
  inside chown -hR alice: "$W/env"
  cat >probe.py <<'PYTHON'
import os, sqlite3, ssl, sys
device = os.stat(sys.prefix).st_dev
loaded = {line.split()[-1] for line in open("/proc/self/maps") if "/env/" in line}
assert any("libssl" in name for name in loaded), loaded
assert all(name.startswith(sys.prefix) and os.stat(name).st_dev == device for name in loaded), loaded
os.execvp("findmnt", ["findmnt", "-no", "TARGET,FSROOT", "-T", sqlite3.__file__])
PYTHON
  script="eval \"\$($(command -v micromamba) shell activate --shell bash $W/env)\"
python $T/probe.py && pip --version"
  submit alice -w n3 <<<$'#PCC -p env -m ro\n'"$script"
  await 120 has_ended "$JOB"
  finish
  run -0 alice "MILLRACE_HOME=$T/home millrace run -q --ro env -- bash -ec ${script@Q}"
  grep -qE "^$W/env .*/disks/n3/cache/trees/" <<<"$OUT"
  grep -qE "^$W/env .*/home/cache/trees/" <<<"$output"
  has "$OUT" "from $W/env/lib/"
  has "$output" "from $W/env/lib/"
  lacks "$OUT$output" warning
}
