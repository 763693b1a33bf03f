# What the gate costs: files that are not released, a small file's first read, and a directory read
# in order. Two ext4 images lie on the scratch disk, one of them gated, and the archive beside them.
# shellcheck disable=SC2317 # These run in namespaces of their own.

# shellcheck source=tests/lib/gated.bash
source "$REPO/tests/lib/gated.bash"

small_files() { mkdir -p "$1" && head -c $(($2 << 14)) /dev/urandom | split -a 5 -d -b 16K - "$1/f"; }
forget() { dd if="$1" iflag=nocache count=0 status=none; }
copy_of() { millrace state --json "$1" | jq -r '.files[0].copy'; }

measure_unreleased() {
  local side
  for _ in {1..21}; do
    for side in gated native; do
      sample "open-$side" "$(for _ in {1..10}; do printf '%s\n' $side/hot/*; done >list && ./time_reads read <list)"
    done
  done
}

# Each file has its own directory, so that none is restored ahead.
measure_first_reads() {
  local file pack
  for file in gated/single/*/f*; do
    pack=$(copy_of "$file")
    sample cold-copy "$(./time_reads cold <<<"$pack")"
    sample one-fsync "$(./time_reads sync <<<"gated/synced-${file//\//-}")"
    forget "$pack"
    sample first-read "$(./time_reads read <<<"$file")"
  done
}

measure_in_order() {
  local start pack files=(gated/ordered/*)
  pack=$(copy_of "${files[0]}")
  for _ in 1 2 3; do
    millrace release -q gated/ordered
    forget "$pack"
    sample in-order "$(printf '%s\n' "${files[@]}" >list && ./time_reads read <list)"
    diff -r gated/ordered native/ordered
    sleep 1
    millrace release -q gated/ordered
    forget "$pack"
    start=${EPOCHREALTIME/./}
    millrace restore -q gated/ordered
    sample restore-verb $(((${EPOCHREALTIME/./} - start) / ${#files[@]}))
  done
}

measure_release() {
  local i
  mount -t tmpfs -o mode=755 scratch /run
  mkdir gated native
  make_image ext4 native.img 1G
  mount "$DEVICE" native
  make_image ext4 gated.img 1G
  millrace-gate mount "$DEVICE" gated
  millrace init gated --archive ark >/dev/null
  small_files native/hot 1000
  small_files native/ordered "${BENCH_RELEASED_FILES:-5000}"
  cp -r native/{hot,ordered} gated
  for i in {1..21}; do
    small_files "gated/single/$i" 1
    millrace archive -q "gated/single/$i"
  done
  millrace archive -q gated/ordered
  millrace release -q gated/{single,ordered}
  sync -f native gated
  measure_unreleased
  measure_first_reads
  measure_in_order
}

obstacle=$(image_obstacle ext4)
if [[ -n $obstacle ]]; then
  echo "bench: the gate is not measured: $obstacle" >&2
else
  mkdir "$SCRATCH/release"
  cc -O2 -o "$SCRATCH/release/time_reads" "$REPO/bench/policy/time_reads.c"
  { declare -f && declare -p SCRATCH && echo measure_release; } >"$SCRATCH/release/script"
  (cd "$SCRATCH/release" && MILLRACE_HOME=$PWD/home unshare --mount --pid --fork --kill-child --mount-proc bash -euo pipefail script)
  figure unreleased_read_time_vs_native "$(median open-gated) / $(median open-native)" "<= 1.05"
  figure first_read_us "$(median first-read)"
  figure cold_copy_read_us "$(median cold-copy)"
  figure one_fsync_us "$(median one-fsync)"
  figure first_read_vs_cold_read_and_fsync "$(median first-read) / ($(median cold-copy) + $(median one-fsync))" "<= 3"
  figure first_read_vs_3_cold_reads_and_fsync "$(median first-read) / (3 * $(median cold-copy) + $(median one-fsync))" "<= 1"
  figure in_order_speedup_vs_one_by_one "$(median first-read) / $(median in-order)"
  figure in_order_time_vs_restore "$(median in-order) / $(median restore-verb)"
fi
