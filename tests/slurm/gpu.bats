# Jobs' use of GPUs. The node daemon of n1 has the stand-in for NVML, and the others have no driver.
load ../lib/slurm
load ../lib/api
export SOCKET=/run/millrace/manager.sock RUNNER=inside

# gpus LINE...: what the driver says from now on.
gpus() { printf '%s\n' "$@" >"$T/next" && mv "$T/next" "$T/script"; }

sample_n1() {
  install -m 755 "$MILLRACE_BUILD/tests/gpu/libnvidia-ml.so.1" "$T"
  configure gpu 'interval = 100ms'
  configure node 'report_interval = 300ms'
  control daemon_stop node-n1
  LD_LIBRARY_PATH=$T NVML_SCRIPT=$T/script control daemon_start node-n1
}

# start_job USER NAME [SBATCH OPTION...] <<<DIRECTIVES: its task has the id $PID, and reads while $T/NAME.reads is there.
start_job() {
  head -c 4M /dev/zero >"$T/input"
  submit "$1" -w n1 "${@:3}" <<<"$(cat)
echo \$\$ >$T/$2.pid
while [ ! -e $T/go ]; do [ ! -e $T/$2.reads ] || cksum <$T/input >/dev/null; sleep 0.02; done"
  await 60 test -s "$T/$2.pid"
  PID=$(<"$T/$2.pid")
}

holds() { is_reported "$1" true; }
n1() { described GET /v1/nodes | jq -c ".nodes[] | select(.name == \"n1\") | $1"; }
n1_has() { [[ $(n1 "$1") == "$2" ]]; }

@test "a job with no directives that reads while its GPUs idle is ranked above one that computes, and shown" {
  gpus 'gpu 0 0 60000' 'gpu 0 0 60000'
  sample_n1
  alice 'mkdir data out; head -c 20M /dev/urandom >data/shard'
  touch reader.reads
  start_job bob reader --gres=gpu:1 -J '<img src=x onerror=document.title=1>' </dev/null
  local reader=$JOB reader_pid=$PID
  start_job alice trainer --gres=gpu:1 -J train <<<"#PCC --path=$W/data --mode=ro
#PCC --path=$W/out --mode=rw"
  gpus 'gpu 10 1048576 90000' "process $reader_pid 1048576 0" 'gpu 95 8589934592 300000' "process $PID 8589934592 0"
  await 60 holds '.gpu.busy_ms > 4 * .gpu.idle_io_ms + 2000'
  await 30 n1_has '[.gpus[] | [.busy, .jobs[].id]]' "[[10,$reader],[95,$JOB]]"
  equal "$(RUNNER="as alice" n1 '[.gpus[].jobs[].id]')" "[$JOB]"
  touch go
  finish
  await 60 is_reported .state "done"

  equal "$(report '[.timeline[].phase] | join(" ")')" "queued stage-in run write-back"
  holds '.gpu | .gpus == 1 and .wait_ms > 0 and .peak_memory == 8589934592'
  run -0 alice "millrace jobs $JOB"
  has "$output" "GPU-seconds waiting for staging"
  has "$output" "estimates, from samples"
  has "$output" "cache hits: "
  JOB=$reader holds '.state == "no-directives" and .gpu.idle_io_ms > .gpu.gpu_ms / 2 and .gpu.read_bytes > 4194304'
  equal "$(described GET /v1/reports/gpu | jq -c '[.jobs[] | [.user, .has_directives]], [.users[].user]' | xargs)" \
    "[[bob,false],[alice,true]] [bob,alice]"
  has "$(inside millrace report gpu | sed -n 2p)" "no    <img"
  lacks "$(alice 'millrace report gpu')" bob
  run -1 alice "millrace jobs $reader"
  for target in jobs "jobs/$JOB" "jobs/$reader" overview; do described GET "/v1/$target" >/dev/null; done
  await 30 inside bash -c "$(declare -f metric metric_is); metric_is 'traffic_bytes_total{way=\"staged\"}' 20971520"
  inside env HOME="$T" TMPDIR="$T" /usr/bin/python3 -B "$REPO/tests/api/browser.py" cluster "$(inside millrace dashboard)" "$JOB" 3>&-
}

@test "MIG instances count as GPUs, and MPS's clients share one by their activity" {
  gpus 'gpu 0 0 1'
  sample_n1
  local name ids=() pids=()
  for name in hopper ampere most least; do
    start_job alice "$name" </dev/null
    ids+=("$JOB") pids+=("$PID")
  done
  local mig=('gpu 0 0 200000' 'instance 40 5' "process ${pids[0]} 5 0" 'instance -1 6' "process ${pids[1]} 6 0")
  gpus "${mig[@]}" 'gpu 100 7 100000' 'process 1 0 0' "mps ${pids[2]} 3 75" "mps ${pids[3]} 4 25"
  await 60 holds '.gpu.gpu_ms > 500'
  await 30 n1_has '[.gpus[] | [.is_mig, .busy, .milliwatts]]' '[[true,40,100000],[true,null,100000],[false,100,100000]]'
  # The clients leave together, or the last would have the whole GPU for a while.
  gpus "${mig[@]}" 'gpu 0 0 100000'
  touch go
  await 60 queue_is_empty
  JOB=${ids[0]} holds '.gpu | (.busy_ms / (.gpu_ms - .unknown_ms) - 0.4 | fabs) < 0.02'
  JOB=${ids[1]} holds '.gpu | .unknown_ms > 0 and .busy_ms == 0'
  has "$(inside millrace jobs "${ids[1]}")" "the driver did not say how busy"
  await 30 n1_has '[.gpus[].jobs[]]' '[]'
  JOB=${ids[2]} holds "(.gpu.busy_ms / $(report .gpu.busy_ms) - 3 | fabs) < 0.5"
}

@test "with a driver that fails, or none, jobs are staged and timed all the same" {
  sample_n1
  await 30 n1_has .gpu_problem '"NVML: Driver Not Loaded"'
  make_input
  for node in n1 n1 n2; do
    job alice -w "$node" --gres=gpu:2 <<<"#PCC --path=$W/data --mode=ro
whence data/file"
    equal "$OUT" "input@$node"
    holds '.gpu | .gpus == 2 and .gpu_ms == 0'
  done
  page=$(described GET '/v1/jobs?limit=2')
  equal "$(described GET "/v1/jobs?limit=1&before=$(jq -r .next <<<"$page")" | jq -r '.jobs[].id')" $((JOB - 2))
}

@test "a running job goes on, and is written back, through reloads of the manager and its node" {
  alice 'mkdir out'
  submit alice -w n2 <<<"#PCC --path=$W/out --mode=rw
echo result >out/file; $PAUSE"
  await 60 test -e ready
  for name in manager node-n2; do
    inside kill -HUP "$(<"$CLUSTER/run/$name.pid")"
    await 30 grep -q reloaded "$CLUSTER/log/$name.out"
  done
  touch go
  await 60 is_reported .state "done"
  equal "$(shared out/file)" result
}
