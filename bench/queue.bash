# The queue's rate at two depths and on both databases, a blocked restore behind a million archives,
# and three movers beside one. BENCH_PARTS chooses among: rate postgres wait movers.
# It runs in a network namespace of its own, since the manager listens on a port.

if [[ -z ${QUEUE_BENCH_INSIDE:-} ]]; then
  ninja -C "$MILLRACE_BUILD" queue-load >&2
  "$REPO/scripts/install-packages" test
  export SCRATCH
  export -f figure sample median
  QUEUE_BENCH_INSIDE=1 unshare --net --mount --pid --fork --kill-child --mount-proc \
    bash -euo pipefail -c 'source "$REPO/bench/queue.bash"'
  return
fi

# shellcheck source=tests/lib/sandbox.bash
source "$REPO/tests/lib/sandbox.bash"
# shellcheck source=tests/lib/postgres.bash
source "$REPO/tests/lib/postgres.bash"
ip link set lo up
DEEP=${BENCH_DEPTH:-1000000} SHALLOW=10000 THROUGH=300000 ROUNDS=${BENCH_ROUNDS:-3} PEAK=0 DATABASES=0

now() { echo "${EPOCHREALTIME/./}"; }
shown() { millrace queue --json | jq -r "$1"; }
shows() { [[ $(shown "$1") == "$2" ]]; }

# fresh [BLOCK...]: a new configuration, archive and queue for the tree in ./fs.
fresh() {
  rm -rf home ark
  mkdir -p fs
  millrace init fs --archive ark >/dev/null
  printf '%s\n' 'feed { follow = no; scan_interval = 0; rescan_interval = 0 }' 'queue { spare_mover = no }' "$@" \
    >>home/millrace.conf
}

manager_start() {
  millraced manager 2>>manager.log &
  MANAGER=$!
  await 30 shows .depth 0
}

manager_stop() {
  local peak
  peak=$(awk '$1 == "VmHWM:" { print $2 }' "/proc/$MANAGER/status")
  ((peak <= PEAK)) || PEAK=$peak
  kill "$MANAGER"
  wait "$MANAGER"
}

movers_start() {
  MOVERS=()
  for ((i = 1; i <= $1; i++)); do
    millraced --name "mover$i" mover 2>>manager.log &
    MOVERS+=($!)
  done
  await 30 shows '.movers | length' "$1"
}

movers_stop() {
  kill "${MOVERS[@]}"
  wait "${MOVERS[@]}"
}

# flow DATABASE DEPTH
flow() {
  local blocks=()
  [[ $1 == sqlite ]] || blocks=("catalog { postgres = \"$(postgres_database "queue$DATABASES")\" }")
  DATABASES=$((DATABASES + 1))
  fresh "${blocks[@]}"
  manager_start
  sample "$1-$2" "$(queue-load flow "$2" "$THROUGH")"
  (($(shown .depth) >= $2))
  manager_stop
}

measure_rate() {
  for ((round = 0; round < ROUNDS; round++)); do
    flow sqlite "$SHALLOW"
    flow sqlite "$DEEP"
    fresh
    sample bare "$(queue-load bare "$DEEP" "$THROUGH")"
  done
  figure requests_per_second_shallow "$(median "sqlite-$SHALLOW")"
  figure requests_per_second_deep "$(median "sqlite-$DEEP")"
  figure deep_vs_shallow "$(median "sqlite-$DEEP") / $(median "sqlite-$SHALLOW")" ">= 0.7"
  figure bare_loop_per_second "$(median bare)"
  figure deep_vs_bare_loop "$(median "sqlite-$DEEP") / $(median bare)" ">= 0.2"
}

measure_postgres() {
  postgres_create "$SCRATCH/postgres" fsync=on shared_buffers=1GB max_wal_size=4GB
  for ((round = 0; round < ROUNDS; round++)); do
    flow postgres "$SHALLOW"
    flow postgres "$DEEP"
  done
  postgres_stop fast
  figure postgres_requests_per_second_shallow "$(median "postgres-$SHALLOW")"
  figure postgres_requests_per_second_deep "$(median "postgres-$DEEP")"
  figure postgres_deep_vs_shallow "$(median "postgres-$DEEP") / $(median "postgres-$SHALLOW")" ">= 0.7"
}

# restore_some NAME: the microseconds of each of 21 urgent restores, one at a time.
restore_some() {
  local file start
  for file in "fs/$1"/*; do
    start=$(now)
    millrace restore -q --urgent "$file"
    sample "$1" $(($(now) - start)) 2>/dev/null
    [[ ! -L $file ]]
  done
}

# The files are real, and the mover archives them as fast as it can meanwhile.
measure_wait() {
  local start left files=$((DEEP + DEEP / 5))
  mkdir -p fs
  mount -t tmpfs -o nr_inodes=0 tree fs
  mkdir fs/{idle,busy,bulk}
  for file in fs/{idle,busy}/{1..21}; do head -c 1M /dev/urandom >"$file"; done
  fresh
  millrace archive -q
  millrace release -q --stubs fs
  python3 -c 'import os, sys
for number in range(int(sys.argv[1])):
    if number % 1000 == 0:
        os.mkdir(f"fs/bulk/{number // 1000}")
    os.mknod(f"fs/bulk/{number // 1000}/{number}")' "$files"
  manager_start
  movers_start 1
  restore_some idle
  millrace queue drain mover1
  start=$(now)
  millrace archive -q --no-wait fs/bulk
  await 600 shows '.open[0].state' working
  figure walk_files_per_second "$files * 1e6 / ($(now) - $start)"
  start=$(now)
  millrace queue resume mover1
  await 30 shows '.rates.archive.requests > 0' true
  restore_some busy
  left=$(shown .depth)
  ((left >= DEEP)) || ! echo "bench: only $left archives were left behind the last restore" >&2
  until shows .depth 0; do sleep 0.5; done
  figure archived_files_per_second "$files * 1e6 / ($(now) - $start)"
  figure restore_idle_ms "$(median idle) / 1000"
  figure restore_behind_archives_ms "$(median busy) / 1000"
  figure restore_wait_ratio "$(median busy) / $(median idle)" "<= 2"
  await 600 shows .tickets 0
  movers_stop
  manager_stop
  umount fs
}

measure_movers() {
  local start count
  mkdir -p fs/data
  head -c 200M /dev/urandom | split -b 512K - fs/data/
  for count in 1 3; do
    fresh 'mover { bandwidth = 16M }'
    manager_start
    movers_start $count
    start=$(now)
    millrace archive -q
    sample "archive-$count" $(($(now) - start))
    millrace release -q --stubs fs
    start=$(now)
    millrace restore -q fs
    sample "restore-$count" $(($(now) - start))
    movers_stop
    manager_stop
  done
  figure three_movers_vs_one "$(median archive-1) / $(median archive-3)" ">= 2.5"
  figure three_movers_vs_one_restoring "$(median restore-1) / $(median restore-3)" ">= 2.5"
  rm -r fs/data
}

for part in ${BENCH_PARTS:-rate postgres wait movers}; do "measure_$part"; done
figure manager_peak_mb "$PEAK / 1024" "<= 256"
