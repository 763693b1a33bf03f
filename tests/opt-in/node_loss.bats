# A node goes down under a command that has the option --slurm.
load ../lib/recall

# Its slurmd brings it back a moment later.
fail_node() { inside scontrol update "node=$1" state=down reason=test; }
is_running() { [[ $(inside squeue -h -n "$1" -o %T) == RUNNING ]]; }

@test "the other movers finish a restore" {
  manage
  dataset data 4 1K
  put_away data
  touch stall-n{1,2,3}
  hsm restore --slurm 3 --json data >result 3>&- &
  await 30 has_moves 1 n
  read -r lost _ <moves
  await 30 is_queue '[.movers[] | select(.ticket > 0)] | length' 3
  fail_node "$lost"
  find . -name 'stall-*' ! -name "stall-$lost" -delete
  wait $!
  equal "$(jq .restored result) $(stubs_in data)" "4 "
}

@test "a copy fails, and is whole when it is repeated" {
  dataset src 12 256K
  alice 'millrace copy --slurm 3 --bandwidth 20K src dst' 2>said 3>&- &
  await 60 is_running millrace-copy
  fail_node n2
  status=0
  wait $! || status=$?
  equal "$status" 1
  has "$(<said)" "the Slurm job did not finish"
  alice 'millrace copy --slurm 2 src dst; diff -r src dst'
}
