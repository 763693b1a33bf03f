# Taking a dataset from another node.
# shellcheck disable=SC2154 # ahead.bash sets shared.

make_dataset wide 50 100 16384
replan ""

# The file server's own reads of file data are what is counted.
server=$(pgrep --ns "$(<"$CLUSTER/run/init.pid")" --nslist pid -x glusterfsd)
strace -f -qq -e trace=pread64 -e status=successful -o reads -p "$server" &
tracer=$!
await 10 grep -q "TracerPid:.*$tracer" "/proc/$server/status"
as alice sbatch -W -N 3 -o wide.out >/dev/null <<JOB
#!/bin/bash
#PCC --path=$shared/wide --mode=ro --strict
srun sh -c 'cat $shared/wide/*/* | wc -c'
JOB
kill "$tracer"
wait "$tracer" || true
[[ $(xargs <"$CLUSTER/brick/alice/wide.out") == "81920000 81920000 81920000" ]]
bytes_read=$(awk '/pread64.* = [0-9]+$/ { sum += $NF } END { printf "%d", sum }' reads)
((bytes_read >= 81920000))
figure shared_reads_ratio "$bytes_read / 81920000" "<= 1.1"

drain
sample cp "$(seconds on n2 sh -c "cp -a $shared/wide $CLUSTER/local/copy; sync -f $CLUSTER/local")"
for ((round = 0; round < 7; round++)); do
  await 60 on n2 millrace cache evict --all >/dev/null
  sync
  sample peer "$(seconds inside millrace cache warm --nodes n2 --user alice "$shared/wide")"
  diff -r "$CLUSTER/brick/wide" "$CLUSTER"/disks/n2/cache/trees/*/data >&2
done
figure peer_files_per_second "5000 / $(median peer)"
figure cp_files_per_second "5000 / $(median cp)"
figure peer_fill_vs_cp "$(median cp) / $(median peer)" ">= 25"
