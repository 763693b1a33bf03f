# One queue of GPU jobs, five ways. A job waits from the moment that Slurm gives it its GPUs until it
# has read its dataset once, and then computes. The cluster starts idle and its caches empty.
# shellcheck disable=SC2154 # ahead.bash sets shared.

# Each is DATASET:SECONDS:MINUTES, with the minutes as its time limit. All end early, by different amounts.
jobs=(0:12:2 1:20:2 2:8:3 3:16:2 4:8:2 5:24:4 0:10:2 2:14:3 1:8:2 3:20:2 5:12:3 4:16:2
  1:24:2 0:8:4 2:12:2 4:20:3 3:8:2 5:16:2 2:10:2 1:14:3 0:20:2 5:8:2 4:12:4 3:14:2)
for dataset in 0 1 2 3 4 5; do make_dataset "set$dataset" 50 100 16384; done

# job_script WAY DATASET SECONDS
job_script() {
  printf '#!/bin/bash -e\n#SBATCH --gpus=2 --exclusive\n'
  [[ $1 == cp || $1 == no_staging ]] || echo "#PCC --path=$shared/set$2 --mode=ro"
  echo "data=$shared/set$2"
  [[ $1 != cp ]] || echo "copy=$CLUSTER/local/scratch/\$SLURM_JOB_ID; cp -a \$data \$copy; data=\$copy"
  echo 'bytes=$(cat $data/*/* | wc -c)'
  echo 'echo $SLURM_JOB_ID $(date +%s.%N) $bytes $(stat -f -c %T $data)'
  echo "sleep $3"
  [[ $1 != cp ]] || echo 'rm -r $copy'
}

# run_queue WAY SETTINGS: each cache has room for half of the datasets.
run_queue() {
  local job dataset length limit start
  replan "cache { size = 270M } $2"
  start=$EPOCHREALTIME
  for job in "${jobs[@]}"; do
    IFS=: read -r dataset length limit <<<"$job"
    job_script "$1" "$dataset" "$length" | as alice sbatch -t "$limit" -o "$1-%j.out" >/dev/null
  done
  drain
  sample "$1-makespan" "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
  python3 - "$CLUSTER/state/slurmctld.log" "${#jobs[@]}" "$CLUSTER/brick/alice/$1"-*.out >"$1.result" <<'PYTHON'
import datetime, re, sys
log, count, *outputs = sys.argv[1:]
starts = re.findall(r"^\[(\S+)\].*(?:Allocate|Started) JobId=(\d+)", open(log).read(), re.M)
allocated = {job: datetime.datetime.fromisoformat(at).timestamp() for at, job in starts}
runs = [open(name).read().splitlines()[-1].split() for name in outputs]
assert len(runs) == int(count) and all(run[2] == "81920000" for run in runs), runs
waits = [float(run[1]) - allocated[run[0]] for run in runs]
print("waits:", *(f"{wait:.1f}" for wait in waits), file=sys.stderr)
print(2 * sum(waits), sum(not run[3].startswith("fuse") for run in runs) / len(runs))
PYTHON
  read -r idle local_share <"$1.result"
  figure "$1_idle_gpu_seconds" "$idle"
  figure "$1_makespan_seconds" "$(median "$1-makespan")"
  sample "$1-idle" "$idle"
  hit_rate=$(inside millrace slurm status --json | jq 'if .starts > 0 then .hits / .starts else 0 end')
}

for node in "${NODES[@]}"; do on "$node" install -d -m 1777 "$CLUSTER/local/scratch"; done
# The planner's times are cut down as the jobs' and the scheduler's are.
run_queue one_transfer "planner { interval = 1s; settle = 3s; transfers = 1 }"
figure one_transfer_hit_rate "$hit_rate"
run_queue planner "planner { interval = 1s; settle = 3s }"
figure hit_rate "$hit_rate"
figure local_read_share "$local_share" ">= 0.95"
run_queue cp ""
run_queue no_staging ""
run_queue pre_run "planner { prefetch = no }"
figure pre_run_hit_rate "$hit_rate"
figure idle_ratio "$(median planner-idle) / $(median cp-idle)" "<= 0.1"
figure makespan_ratio "$(median planner-makespan) / $(median cp-makespan)" "<= 0.999"
for way in one_transfer no_staging pre_run; do
  figure "${way}_idle_ratio" "$(median "$way-idle") / $(median cp-idle)"
  figure "${way}_makespan_ratio" "$(median "$way-makespan") / $(median cp-makespan)"
done
