# The manager following a process that creates, renames and deletes files flat out, on a new ext4
# image. Brief files are gone before the catalog hears of them; lasting ones each reach it.
# BENCH_SECONDS (30) sets each run's length, and BENCH_TYPE (ext4) the file system.

# shellcheck source=tests/lib/feed.bash
source "$REPO/tests/lib/feed.bash"
cc -O2 -o load "$REPO/bench/feed_load.c"

# measure NAME LIFE: in a sandbox.
measure() {
  local seconds=${BENCH_SECONDS:-30} load start
  sandbox_prepare
  rm -rf home fs.image
  mount_image "${BENCH_TYPE:-ext4}" 16G fs
  sample "alone-$1" "$(./load fs/alone "$seconds" "$2")"
  umount fs
  rm fs.image
  mount_image "${BENCH_TYPE:-ext4}" 16G fs
  millrace init fs >/dev/null
  manager_start
  catch_up
  [[ $(feed_field source) == fanotify ]]

  /usr/bin/time -o load-time -f '%U + %S' ./load fs/followed "$seconds" "$2" >rate &
  load=$!
  while kill -0 "$load" 2>/dev/null; do
    millrace feed --json >>"status-$1"
    sleep 0.5
  done
  wait "$load"
  start=$EPOCHREALTIME
  catch_up
  sample "drain-$1" "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
  sample "followed-$1" "$(<rate)"
  sample "overflows-$1" "$(feed_field overflows)"
  sample "mb-$1" "$(awk '$1 == "VmHWM:" { print $2 / 1000 }' "/proc/$MANAGER/status")"
  sample "cpu-$1" "$(awk -v tick="$(getconf CLK_TCK)" '{ print ($14 + $15) / tick }' "/proc/$MANAGER/stat")"
  manager_stop
  same_as_fresh_scan >differences || [[ -s differences ]]
  sample "differences-$1" "$(grep -c '^[<>]' differences)"
  sample "names-$1" "$(millrace find | wc -l)"
}

for load in brief:10 lasting:60000; do
  name=${load%:*}
  (SCRATCH=$SCRATCH sandbox_exec bash -ec "$(declare -f); measure $name ${load#*:}")
  figure "${name}_operations_per_second" "$(median "followed-$name")"
  figure "${name}_speed_vs_unfollowed" "$(median "followed-$name") / $(median "alone-$name")"
  figure "${name}_most_seconds_behind" "$(jq -s 'map(.behind_ms) | max' "status-$name") / 1000"
  figure "${name}_seconds_to_catch_up" "$(median "drain-$name")"
  # Changes are applied on one thread, so above 1 a longer run may fall behind.
  figure "${name}_manager_cpu_vs_load" "$(median "cpu-$name") / ($(<load-time))" "<= 1"
  figure "${name}_manager_peak_mb" "$(median "mb-$name")"
  figure "${name}_names_at_the_end" "$(median "names-$name")"
  figure "${name}_overflows" "$(median "overflows-$name")" "<= 0"
  figure "${name}_differences_from_a_scan" "$(median "differences-$name")" "<= 0"
done
