load ../lib/ahead

plan() {
  configure planner "interval = 200ms; settle = 1s; ${1:-}"
  restart manager
}

prefetch() { report '[.prefetch.nodes[]? | "\(.name) \(.state)"] | join(", ")'; }
is_counted() { [[ $(inside millrace slurm status --json | jq "$1") == "$2" ]]; }
is_staged_in() { [[ $(inside squeue -h -j "$JOB" -O BurstBufferState:0) == staged-in ]]; }
is_prefetch() { [[ $(prefetch) == "$1" ]]; }
reader() { printf '#PCC -p %s -m ro\necho $(hostname) $(cat %s/* | wc -c) $(findmnt -no FSTYPE %s | grep -c gluster)\n' "$1" "$1" "$1"; }

@test "data arrives on the planned node while the job before still runs, and the plan is followed when it moves" {
  plan
  dataset data 20 1K
  occupy n1 30
  occupy n2 5
  occupy n3 60
  submit alice < <(reader data)
  await 30 is_prefetch "n2 ready"
  has "$(as alice millrace jobs "$JOB")" "prefetch to n2: ready"
  has "$(as bob scontrol show bbstat)" $'Jobs: pending=1 staging=0 running=0'
  has "$(as bob scontrol show bbstat)" "copying=0 ready=1"
  equal "$(kinds_on n1 data)" ""

  inside scontrol update "job=$(inside squeue -h -w n2 -o %i)" TimeLimit=90
  await 30 is_prefetch "n1 ready"
  equal "$(on n1 millrace jobs --local --json "$JOB" | jq -c '.jobs[].nodes[] | [.purpose, .paths[0].peer_files]')" '["prefetch",20]'
  equal "$(inside squeue -h -j "$JOB" -O ReqNodes:0,Feature:0)" "(null)"
  vacate n1
  finish
  equal "$OUT $(copies)" "n1 20480 0 0/0"
  has "$(as bob scontrol show bbstat)" "Starts that copied nothing: 1 of 1"
}

@test "a job takes whichever node is free first, and its start tops up what has changed" {
  plan
  dataset data 20 1K
  occupy n1 5
  occupy n2 30
  occupy n3 60
  submit alice < <(reader data)
  await 30 is_prefetch "n1 ready"
  alice 'echo new >data/new'
  vacate n3
  finish
  equal "$OUT" "n3 20484 0"
  equal "$(on n3 millrace jobs --local --json "$JOB" | jq -c '[.jobs[].paths[]] | map(.copied_files), map(.peer_files) | add' | xargs)" "21 20"

  submit alice -w n1 < <(reader data)
  await 30 is_prefetch "n1 ready"
  alice 'echo newer >data/new'
  vacate n1
  finish
  equal "$OUT $(copies)" "n1 20486 0 1/0"
}

@test "a prefetch keeps to the site's bandwidth until its job starts, and then hurries" {
  plan 'bandwidth = 20k'
  dataset data 8 1M
  occupy n1 5
  submit alice -w n1 < <(reader data)
  await 30 is_kind_on n1 data building
  sleep 2
  equal "$(prefetch)" "n1 copying"
  vacate n1
  finish
  equal "$OUT $(copies)" "n1 8388608 0 0/0"
}

@test "a cancelled job's prefetch is withdrawn, and a restarted manager takes up the pending jobs" {
  plan 'bandwidth = 20k'
  dataset large 8 1M
  dataset small 2 1K
  occupy n1 5
  submit alice -w n1 < <(reader large)
  await 30 is_kind_on n1 large building
  first=$JOB
  submit alice -w n1 < <(reader small)
  await 30 is_reported .state pending
  restart manager
  inside scancel "$first"
  await 30 is_prefetch "n1 ready"
  await 30 is_kind_on n1 large ""
}

@test "a prefetch evicts old data, but not what a sooner job is waiting for" {
  on n2 millrace cache evict --all
  configure cache 'size = 5M'
  plan
  for name in old first second; do dataset $name 3 1M; done
  job alice -w n2 < <(reader old)
  occupy n2 5
  submit alice -w n2 --exclusive < <(reader first)
  await 30 is_prefetch "n2 ready"
  submit alice -w n2 --exclusive < <(reader second)
  await 30 is_prefetch "n2 failed"
  equal "$(kinds_on n2 old)/$(kinds_on n2 first)" /sealed
}

@test "the tasks of a long array are prefetched, and held jobs are not" {
  plan
  dataset data 2 1K
  occupy n1 5
  submit alice -w n1 --array 1-30 < <(reader data)
  await 15 is_counted .prefetch.ready 1
  inside scontrol hold "$JOB"
  await 15 is_counted .prefetch.ready 0
}

@test "a prefetch that a node has lost is made again, and a writable path that does not fit is not ready" {
  configure cache 'size = 2M'
  plan
  dataset data 2 1K
  dataset large 3 1M
  occupy n1 5
  submit alice -w n1 < <(reader data)
  await 15 is_prefetch "n1 ready"
  await 15 on n1 millrace cache evict "$W/data"
  await 15 is_kind_on n1 data sealed
  submit alice -w n1 <<<"#PCC -p large -m rw"
  await 15 is_prefetch "n1 failed"
}

@test "a manager that was away takes up the jobs that came meanwhile, and says which started without it" {
  configure slurm 'manager_wait = 1s'
  plan
  dataset data 2 1K
  occupy n1 5
  occupy n2 5
  submit alice -w n2 <<<"#PCC -p data -m ro"$'\n'"$PAUSE"
  early=$JOB
  await 15 is_reported .state pending
  control daemon_stop manager
  vacate n2
  submit alice -w n1 < <(reader data)
  await 30 test -e ready
  await 15 is_staged_in
  control daemon_start manager
  await 15 is_prefetch "n1 ready"
  JOB=$early
  equal "$(report '"\(.state) \(.nodes[0].name)"')" "not-staged n2"
  is_counted .jobs.pending 1
}

@test "a node whose daemon hangs holds a job only for node_wait, and does not stage it when it wakes" {
  configure slurm 'node_wait = 1s'
  plan 'prefetch = no'
  dataset data 2 1K
  inside kill -STOP "$(<"$CLUSTER/run/node-n1.pid")" "$(<"$CLUSTER/run/node-n3.pid")"
  submit alice -N 3 <<<"#PCC -p data -m ro"$'\n'"$PAUSE"
  await 20 test -e ready || true
  inside kill -CONT "$(<"$CLUSTER/run/node-n1.pid")" "$(<"$CLUSTER/run/node-n3.pid")"
  test -e ready
  # The second node's deadline counts the wait for the first.
  equal "$(report '.nodes[1] | .staged_at - .created_at > 1500')" true
  touch go
  finish
  equal "$(kinds_on n1 data)/$(kinds_on n2 data)/$(kinds_on n3 data)" /sealed/
}

@test "steering prefers a node that has the data, but not over the user's choice or an idle node" {
  plan 'steer = yes'
  for node in "${NODES[@]}"; do inside scontrol update "NodeName=$node" "AvailableFeatures=$node"; done
  dataset data 2 1K
  job alice -w n3 < <(reader data)
  job alice < <(reader data)
  equal "$OUT" "n3 2048 0"
  job alice -w n2 < <(reader data)
  equal "$OUT$(inside squeue -h -t all -j "$JOB" -O Prefer:0)" "n2 2048 0(null)"
  occupy n2 30
  occupy n3 30
  job alice < <(reader data)
  equal "$OUT" "n1 2048 0"
}

@test "a job starts on the shared file system before Slurm's own timeout, however short that is" {
  plan 'prefetch = no'
  configure cache 'bandwidth = 20k'
  dataset data 4 1M
  cp "$CLUSTER/etc/burst_buffer.conf" usual.conf
  sed -i 's/^OtherTimeout=.*/OtherTimeout=8/' "$CLUSTER/etc/burst_buffer.conf"
  restart slurmctld
  job alice -w n1 < <(reader data)
  cp usual.conf "$CLUSTER/etc/burst_buffer.conf"
  restart slurmctld
  has "$OUT" "stays on the shared file system: staging took longer than the site's limit of 4"
  has "$OUT" "n1 4194304"
  equal "$(report '.restarts')" 0
}

@test "a manager that hangs stops no job, and bbstat says when it is down" {
  configure slurm 'manager_wait = 1s'
  dataset data 2 1K
  inside kill -STOP "$(<"$CLUSTER/run/manager.pid")"
  job alice < <(reader data)
  control daemon_stop manager KILL
  has "$OUT" "nothing is staged"
  has "$OUT" " 2048 "
  has "$(as bob scontrol show bbstat)" "the manager does not answer"
}

@test "each component of a heterogeneous job is prefetched to its own node" {
  plan
  dataset first 5 1K
  dataset second 7 1K
  occupy n1 5
  occupy n2 5
  submit alice <<JOB
#SBATCH -w n1
#PCC -p first -m ro
#SBATCH hetjob
#SBATCH -w n2
#PCC -p second -m ro
true
JOB
  await 30 is_kind_on n1 first sealed
  await 30 is_counted .prefetch.ready 2
  equal "$(kinds_on n2 second) $(kinds_on n1 second)$(kinds_on n2 first)" "sealed "
  touch go
  finish
  equal "$(copies) $(JOB=$((JOB + 1)) copies)" "0/0 0/0"
}
