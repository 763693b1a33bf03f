# The node daemon's noise, the dashboard's data at two sizes, and stalled clients. BENCH_PARTS chooses
# among: node pages stall. `pages` needs 5,500,000 free inodes, and keeps its trees in BENCH_TREES.

socket=/run/millrace/manager.sock

# submit OPTION... <<<SCRIPT: prints the job's id.
submit() { { echo '#!/bin/bash' && cat; } | as alice sbatch --parsable "$@"; }
staged_job() { submit --wait --gres=gpu:1 <<<$'#PCC --path=data --mode=ro --strict\ncat data/file'; }
is_done() { inside millrace jobs --json "$1" | jq -e '.jobs[0].state == "done"' >/dev/null; }

cpu_ns() { inside sh -c "cat /proc/$(<"$CLUSTER/run/node-$1.pid")/task/*/schedstat" | awk '{ sum += $1 } END { print sum }'; }
peak_mb() { inside awk '$1 == "VmHWM:" { print $2 * 1.024 / 1000 }' "/proc/$(<"$CLUSTER/run/node-$1.pid")/status"; }

# n1 has eight GPUs and a job of 64 processes on them, n2 the same GPUs and no job, and n3 none.
part_node() {
  local node job seconds=${BENCH_SECONDS:-60}
  local -A before kinds=([n1]=sampling [n2]=idle [n3]=without_gpus)
  cc -shared -fPIC -O2 -I "$REPO/src" -o libnvidia-ml.so.1 "$REPO/tests/gpu/stand_in.c"
  job=$(submit -w n1 --gres=gpu:2 <<<'for _ in {1..64}; do sleep 1000 & done; jobs -p >pids.new; mv pids.new pids; wait')
  await 60 as alice test -e pids
  as alice awk 'NR % 8 == 1 { print "gpu 90 1000000 300000" } { print "process", $1, 1000, 10 }' pids >gpus
  for node in n1 n2; do
    control daemon_stop "node-$node"
    LD_LIBRARY_PATH=$SCRATCH NVML_SCRIPT=$SCRATCH/gpus control daemon_start "node-$node"
  done
  sleep 5
  for node in "${NODES[@]}"; do before[$node]=$(cpu_ns "$node"); done
  sleep "$seconds"
  for node in "${NODES[@]}"; do
    figure "node_${kinds[$node]}_core_percent" "($(cpu_ns "$node") - ${before[$node]}) / 1e7 / $seconds" "<= 0.5"
    figure "node_${kinds[$node]}_mb" "$(peak_mb "$node")" "<= 20"
  done
  inside millrace jobs --json "$job" | jq -e '.jobs[0].gpu.busy_ms > 0' >/dev/null
  inside scancel "$job"
}

# make_site NAME PROJECTS JOBS PORT: a manager of its own, whose past jobs are copies of a real one.
make_site() {
  local tree=${BENCH_TREES:-$SCRATCH}/$1 home=$SCRATCH/site-$1
  [[ -e $tree.done ]] || python3 "$REPO/bench/catalog_tree.py" "$tree" "$2"
  touch "$tree.done"
  MILLRACE_HOME=$home millrace init "$tree" --archive "$SCRATCH/archive-$1" >/dev/null
  MILLRACE_HOME=$home millrace scan -q
  printf '%s\n' "manager { port = $4 }" 'dashboard { serve = no }' 'feed { follow = no; scan_interval = 0; rescan_interval = 0 }' \
    "policy { file = $SCRATCH/policies.conf }" 'queue { spare_mover = no }' >>"$home/millrace.conf"
  cp -r "$MILLRACE_HOME/manager" "$home"
  python3 "$REPO/bench/api/history.py" "$home/manager" "$3"
  MILLRACE_HOME=$home inside millraced manager 2>"$home/log" &
  await 60 test -S "$home/manager.sock"
  await 300 grep -q 'access times in' "$home/log"
  figure "atime_index_${1}_ms" "$(sed -n 's/.*access times in \([0-9]*\) ms/\1/p' "$home/log")"
}

part_pages() {
  local name small large
  printf '%%include "includes/tmpfs.inc"\ncleanup_rules { rule default { condition { last_access > 1y } } }\n' >policies.conf
  await 60 is_done "$(staged_job)"
  await 60 inside sh -c "curl -s --unix-socket $socket http://manager/v1/nodes | grep -q heard_at"
  control daemon_stop manager
  make_site small 100 10000 7950
  make_site large 1000 100000 7951
  control daemon_start manager
  python3 "$REPO/bench/api/pages.py" site-{small,large}/manager.sock >timings
  while read -r name small large; do
    figure "${name}_ms" "$large"
    figure "${name}_large_vs_small" "$large / $small" "<= 2"
  done <timings
}

time_calls() {
  local start
  for _ in {1..5}; do
    start=$EPOCHREALTIME
    staged_job >/dev/null
    sample "job-$1" "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
    sample "health-$1" "$(inside curl -fsS -o /dev/null -w '%{time_total}' http://127.0.0.1:7942/v1/health)"
    sample "status-$1" "$(inside curl -fsS -o /dev/null -w '%{time_total}' --unix-socket $socket http://manager/v1/status)"
  done
}

part_stall() {
  local place name
  time_calls calm
  for place in 7940 7942 $socket; do
    as bob /usr/bin/python3 - "$place" 500 <"$REPO/tests/api/stall.py" >"stall-${place##*/}" &
    await 60 grep -q stalled "stall-${place##*/}"
  done
  time_calls stalled
  figure stalled_connections "$(inside ss -Hxtn state established | awk -v socket=$socket '$4 == socket || $4 ~ /:794[02]$/' | wc -l)" ">= 1500"
  for name in job health status; do
    figure "${name}_stalled_ms" "$(median "$name-stalled") * 1000"
    figure "${name}_stalled_vs_calm" "$(median "$name-stalled") / $(median "$name-calm")"
  done
}

cluster_start
as alice sh -c 'mkdir data; echo input >data/file'
for part in ${BENCH_PARTS:-node pages stall}; do "part_$part"; done
