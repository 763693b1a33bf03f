# The catalog beside GNU find and du, with a warm cache. Rounds are interleaved, so that a drifting
# machine treats all alike. It needs 5,500,000 free inodes and 10 GB of memory.
# BENCH_ROUNDS (5), BENCH_LARGE_ROUNDS (1) and BENCH_MANY_FILES (5000000) set its length.
# BENCH_TREES names a directory in which the trees are kept for the next run.

trees=${BENCH_TREES:-$SCRATCH}
mkdir -p "$trees"

# timed NAME COMMAND...: samples its seconds as NAME, and its peak memory in MB as NAME-mb.
timed() {
  local start=$EPOCHREALTIME
  /usr/bin/time -o peak -f %M "${@:2}" >output
  sample "$1" "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
  sample "$1-mb" "$(awk '{ print $1 / 1000 }' peak)" 2>/dev/null
}

# race NAME COMMAND ARGUMENT...: times the GNU tool and millrace's, whose answers must agree.
race() {
  timed "gnu-$1" "${@:2}"
  sort output >expected
  timed "$1" millrace "${@:2}"
  sort output | cmp - expected >&2
}

# measure SIZE PROJECTS ROUNDS
measure() {
  local tree=$trees/$1 round
  [[ -e $tree.done ]] || python3 "$REPO/bench/catalog_tree.py" "$tree" "$2"
  touch "$tree.done"
  entries[$1]=$(find "$tree" -printf "%s\n" | wc -l)
  for ((round = 0; round < $3; round++)); do
    rm -rf home
    millrace init "$tree" >/dev/null
    sync
    # The walk's output is thrown away, so that it is charged for no disk.
    timed "walk-$1" sh -c 'find "$0" -printf "%i %s %U %T@ %p\n" >/dev/null' "$tree"
    timed "first-$1" millrace scan --json
    grep -q "\"added\": ${entries[$1]}," output
    timed "again-$1" millrace scan --json
    grep -q "\"seen\": ${entries[$1]}," output
    race "du-$1" du -s "$tree"
    timed "users-$1" millrace report --by user
  done
  bytes[$1]=$(cat home/catalog.db* | wc -c)
}

declare -A entries bytes
measure small 100 "${BENCH_ROUNDS:-5}"
measure large $((${BENCH_MANY_FILES:-5000000} / 5000)) "${BENCH_LARGE_ROUNDS:-1}"
race select find "$trees/large" -type f -uid 70007 -size +4M
race name find "$trees/large" -name '*-abc*'
timed depth millrace du -d 1
timed top millrace report --top files
timed ages millrace report --by age

for size in small large; do
  figure "entries_$size" "${entries[$size]}"
  for step in walk first again; do
    figure "${step}_entries_per_second_$size" "${entries[$size]} / $(median "$step-$size")"
  done
  figure "bytes_per_entry_$size" "${bytes[$size]} / ${entries[$size]}" "<= 250"
done
figure first_scan_vs_find "$(median walk-small) / $(median first-small)" ">= 0.3"
figure rescan_vs_find "$(median walk-small) / $(median again-small)" ">= 0.7"
scale="${entries[small]} / ${entries[large]}"
figure first_scan_time_large_vs_small "$(median first-large) / $(median first-small) * $scale" "<= 1.5"
figure rescan_time_large_vs_small "$(median again-large) / $(median again-small) * $scale" "<= 1.5"
figure find_time_large_vs_small "$(median walk-large) / $(median walk-small) * $scale"
figure first_scan_vs_find_large "$(median walk-large) / $(median first-large)"
figure rescan_vs_find_large "$(median walk-large) / $(median again-large)"
figure peak_mb_large "$(sort -g samples-{first,again,du,users}-large-mb samples-{select,name,depth,top,ages}-mb | tail -n 1)" "<= 128"
figure du_vs_gnu_du "$(median gnu-du-large) / $(median du-large)" ">= 100"
figure user_report_vs_gnu_du "$(median gnu-du-large) / $(median users-large)" ">= 100"
figure find_by_owner_and_size_vs_gnu "$(median gnu-select) / $(median select)"
figure find_by_name_vs_gnu "$(median gnu-name) / $(median name)"
figure du_depth_1_seconds "$(median depth)"
figure top_files_seconds "$(median top)"
figure age_profile_seconds "$(median ages)"
