load ../lib/ahead

# Prefetching would blur which start copied what.
no_planner() {
  configure planner 'prefetch = no'
  restart manager
}

@test "a wide job reads the shared file system once, and every node's copy is exact" {
  no_planner
  awkward_dataset data
  { declare -f describe && echo 'describe data | cksum'; } >describe.sh
  job alice -N 3 <<<"#PCC -p data -m ro --strict
srun bash $T/describe.sh"
  equal "$(grep -v symlinks <<<"$OUT" | uniq)" "$(alice "bash $T/describe.sh")"
  equal "$(copies)" "15/0 15/15 15/15"
  has "$(as alice millrace jobs "$JOB")" "15 of them from other nodes"
  (($(du -sk "$CLUSTER/disks/n3/cache" | cut -f 1) < 20000))
}

@test "a peer gives only the listed versions, also for a writable copy, and only what the user may read" {
  no_planner
  alice 'mkdir data; echo 1 >data/same; echo old >data/changed; (umask 077; echo TOPSECRET >data/secret)'
  job alice -w n1 <<<$'#PCC -p data -m ro\ntrue'
  alice 'echo new >data/changed'
  job bob -w n2 <<<$'#PCC -p data -m ro\ncat data/*'
  has "$OUT" $'new\n1'
  has "$OUT" "data/secret: Permission denied"
  equal "$(copies)" 2/1
  run -1 grep -r TOPSECRET "$CLUSTER/disks/n2/cache"
  job alice -w n3 <<<$'#PCC -p data -m rw\necho 2 >>data/same'
  equal "$(copies) $(shared data/same | xargs)" "3/3 1 2"
}

@test "when a peer dies, before or during the copy, the rest comes from the source" {
  no_planner
  dataset data 40 1M
  script=$'#PCC -p data -m ro --strict\ncat data/* | cksum'
  job alice -w n1 <<<"$script"
  whole=$OUT
  configure cache 'bandwidth = 12M'
  submit alice -w n2 <<<"$script"
  await 30 sh -c "test \$(ls $CLUSTER/disks/n2/cache/trees/*/data | grep -c '^f0000') -ge 3"
  control daemon_stop node-n1 KILL
  finish
  equal "$OUT" "$whole"
  [[ $(copies) =~ ^40/([1-9]|[1-3][0-9])$ ]]
  has "$(<"$CLUSTER/log/node-n2.out")" "cannot take $W/data from n1"
  await 30 on n2 millrace cache evict "$W/data"
  unconfigure
  job alice -w n3 <<<"$script"
  equal "$OUT $(copies)" "$whole 40/0"
}

@test "a slow peer cannot use up a job's deadline, however many paths they share" {
  configure slurm 'stage_timeout = 12s'
  no_planner
  dataset big 2 1M
  dataset small 1 1K
  inside millrace cache warm --nodes n1 --user alice --bandwidth 50K "$W/big" "$W/small" 3>&- &
  await 30 is_kind_on n1 big building
  job alice -w n2 <<<$'#PCC -p big,small -m ro --strict\ntrue'
  touch "$(echo "$CLUSTER"/disks/n1/cache/jobs/warm-*)/ended"
  wait $! || true
  equal "$OUT$(report '[.nodes[0].paths[].placement]')" '["local","local"]'
}

@test "--assume-unchanged skips the check, on every node of a job, until the directory itself changes" {
  no_planner
  alice 'mkdir -p data/sub; echo old >data/sub/file'
  script=$'#PCC -p data -m ro --assume-unchanged\nsrun cat data/sub/file'
  job alice -w n1 <<<"$script"
  alice 'echo new >data/sub/file'
  job alice -w n1 <<<"$script"
  equal "$OUT" old
  job alice -w 'n[1-2]' <<<"$script"
  equal "$(xargs <<<"$OUT") $(copies)" "old old 0/0 1/1"
  job bob -w n1 <<<"$script"
  equal "$OUT" new
  alice 'touch data'
  job alice -w n2 <<<"$script"
  equal "$OUT" new
  alice 'chmod 700 data'
  job bob -w n1 <<<"$script"
  has "$OUT" "data/sub/file: Permission denied"
}

@test "cache warm --nodes fills nodes from one read, for root alone, and names a node that fails" {
  dataset data 5 1K
  run -0 inside millrace cache warm --nodes 'n[1-3]' --user alice --json "$W/data"
  equal "$(jq -c '[.nodes[].paths[0] | .copied_files - .peer_files]' <<<"$output")" "[5,0,0]"
  job alice -N 3 <<<$'#PCC -p data -m ro\ntrue'
  equal "$(copies)" "0/0 0/0 0/0"

  run -1 as alice millrace cache warm --nodes n1 "$W/data"
  has "$output" "only root and SlurmUser"
  run -2 inside millrace cache warm --nodes n1,n9 "$W/data"
  has "$output" "Slurm shows no node n9"
  run -1 inside millrace cache warm --nodes n1 "$W/absent"
  has "$output" "it does not exist"
  control daemon_stop node-n2
  run -1 inside millrace cache warm --nodes 'n[1-2]' "$W/data"
  has "$output" "n2: the node daemon does not answer"
  grep -E '^n1 +5 ' <<<"$output"
  await 30 on n1 millrace cache evict "$W/data"
}

@test "only a node's daemon may open a line, not a user or SlurmUser" {
  for user in bob slurm; do
    credential=$(printf 'millrace request\0n1\0POST\0/v1/node/line\0{}' | sha256sum | cut -c 1-64 | tr a-f A-F |
      basenc -d --base16 | inside setpriv --reuid=$user munge --socket "$CLUSTER/munge/socket")
    has "$(inside curl -sS --noproxy '*' -H "Authorization: Munge $credential" -H 'Upgrade: millrace-line/1' \
      -d '{}' http://n1:7941/v1/node/line)" "only a node's daemon may do that"
  done
}
