# The length of a planning cycle. The manager is the real one; a stand-in plays squeue and sinfo for
# 1,000 nodes, whose daemons refuse connections. A tenth of the plan moves in each cycle.

mkdir -p simulated
install -m 755 "$REPO/bench/ahead/stand-in.bash" simulated/squeue
ln -s squeue simulated/sinfo
ln -s squeue simulated/scontrol
status() { inside millrace slurm status --json | jq ".prefetch.$1"; }
has_cycled() { (($(status cycles) > $1)); }

for count in 1000 3000 10000; do
  echo "$count" >simulated/count
  replan "slurm { commands = $SCRATCH/simulated } planner { interval = 500ms; horizon = 100d }"
  for ((dataset = 0; dataset < 100; dataset++)); do
    inside curl -sSf --unix-socket /run/millrace/manager.sock -o /dev/null \
      -d "{\"paths\": [{\"path\": \"/data/$dataset\", \"mode\": \"ro\"}]}" \
      "http://manager/v1/jobs/[$((dataset * count / 100 + 1))-$(((dataset + 1) * count / 100))]/queue" >/dev/null
  done
  for ((round = 0; round < 9; round++)); do
    await 30 has_cycled "$(status cycles)"
    sample "cycle-$count" "$(status cycle_us)"
  done
  [[ $(status jobs) == "$count" ]]
  figure "cycle_ms_$count" "$(median "cycle-$count") / 1000"
done
figure cycle_growth_for_10_times_the_jobs "$(median cycle-10000) / $(median cycle-1000)" "<= 10"
figure cycle_us_per_job_up_to_3000 "($(median cycle-3000) - $(median cycle-1000)) / 2000"
figure cycle_us_per_job_beyond "($(median cycle-10000) - $(median cycle-3000)) / 7000"
