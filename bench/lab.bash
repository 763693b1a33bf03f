# The NFS example under software emulation, with a server and 1, 3 and 7 clients, and the compare
# example from a changed patch to its verdict. BENCH_ROUNDS (3) runs are made from each snapshot.

"$REPO/scripts/install-packages" lab lab-more
export MILLRACE_LAB_HOME=$SCRATCH/clusters MILLRACE_LAB_ACCEL=tcg MILLRACE_LAB_CACHE=$SCRATCH/cache
cp "$REPO"/examples/lab/{nfs.yaml,compare.yaml,tree-width.patch} .

# timed NAME FILE: samples the seconds from the command's start to the test's first line.
timed() {
  local start=$EPOCHREALTIME
  millrace-lab run "$2" 2>progress | while read -r line; do
    [[ $line != *": first line" ]] || sample "$1" "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
  done || { cat progress >&2 && return 1; }
}

last_timing() { jq ".$2" "$(printf '%s\n' results/"$1"/*/timings.json | tail -n 1)"; }

for nodes in 3 2 4 8; do
  sed -e "s/count: 2/count: $((nodes - 1))/" -e 's/^test:/&\n  - echo first line/' \
    -e "s/on: client2/on: client$((nodes - 1))/" nfs.yaml >"nfs-$nodes.yaml"
  # Only the first has an empty cache. The layers are the same for any number of nodes.
  timed "first-$nodes" "nfs-$nodes.yaml"
  ((nodes != 3)) || sample layers "$(last_timing nfs-3 build)"
  sample "cached-$nodes" "$(last_timing "nfs-$nodes" 'boot + .setup')"
  for ((round = 0; round < ${BENCH_ROUNDS:-3}; round++)); do timed "snapshot-$nodes" "nfs-$nodes.yaml"; done
  figure "nodes_${nodes}_cold_s" "$(median "first-$nodes") + ($nodes != 3) * $(median layers)"
  figure "nodes_${nodes}_cached_s" "$(median "cached-$nodes")"
  figure "nodes_${nodes}_snapshot_s" "$(median "snapshot-$nodes")" "$( ((nodes != 3)) || echo "<= 5")"
done
figure layers_s "$(median layers)"
figure snapshot_vs_boot "$(median snapshot-3) / $(median cached-3)" "<= 0.333"

millrace-lab up -q nfs-3.yaml
figure own_disks_mib "$(du -kc clusters/nfs-3/*.disk | awk 'END { print $1 }') / 1024"
millrace-lab down

millrace-lab compare -q compare.yaml >&2
for ((round = 1; round <= ${BENCH_ROUNDS:-3}; round++)); do
  sed "s|^+.*|& /* $round */|; s|^\(+++ .*\) /\*.*|\1|" "$REPO/examples/lab/tree-width.patch" >tree-width.patch
  start=$EPOCHREALTIME
  millrace-lab compare -q compare.yaml >&2
  sample verdict "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
done
figure patch_to_verdict_s "$(median verdict)"
