# A dry run, which also sorts its candidates and looks at each live file, beside GNU find with the
# same test. The tree is the large one of bench/catalog.bash, and the cache is warm. It needs
# 5,100,000 free inodes and 10 GB of memory. BENCH_ROUNDS (3) and BENCH_MANY_FILES (5000000) set its
# length, and BENCH_TREES names a directory in which the tree is kept for the next run.

tree=${BENCH_TREES:-$SCRATCH}/large
mkdir -p "${tree%/*}"
[[ -e $tree.done ]] || python3 "$REPO/bench/catalog_tree.py" "$tree" $((${BENCH_MANY_FILES:-5000000} / 5000))
touch "$tree.done"
rm -rf "$MILLRACE_HOME"
millrace init "$tree" >/dev/null
millrace scan >&2

# One file in 500 passes.
minutes=$((1438 * 24 * 60))
find_test=(-type f -size +4096k -amin "+$minutes" -mmin "+$minutes")
cat >choose.conf <<POLICY
%include "includes/tmpfs.inc"
cleanup_rules {
    rule default { condition { type == file and size > 4MB and last_access > ${minutes}min } }
}
POLICY

# choose NAME COMMAND...: samples its seconds and its peak memory, and sorts its output into NAME.
choose() {
  local start=$EPOCHREALTIME
  /usr/bin/time -o peak -f %M "${@:2}" >output
  sample "$1" "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
  sample "$1-mb" "$(awk '{ print $1 / 1000 }' peak)" 2>/dev/null
  sort output >"$1"
}

for ((round = 0; round < ${BENCH_ROUNDS:-3}; round++)); do
  choose by-find find "$tree" "${find_test[@]}"
  choose by-policy millrace policy run cleanup --dry-run --file choose.conf
  # A file may have come of age between the two.
  comm -13 by-find by-policy | while read -r late; do find "$late" "${find_test[@]}"; done |
    sort - by-find | cmp - by-policy >&2
done

figure choose_entries "$(millrace find "$tree" | wc -l)"
figure choose_candidates "$(wc -l <by-policy)"
figure choose_find_seconds "$(median by-find)"
figure choose_seconds "$(median by-policy)"
figure choose_peak_mb "$(median by-policy-mb)"
figure choose_vs_gnu_find "$(median by-find) / $(median by-policy)" ">= 20"
rm -rf "$MILLRACE_HOME"
