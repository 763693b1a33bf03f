# Released files come back while the jobs that name them are pending.
load ../lib/recall

gpus_in_use() { inside sinfo -h -N -O GresUsed:0 | grep -cv '^gpu:\(([a-z]*):\)\?0' || true; }

# A GPU job on a released dataset, which stays pending until `reads_right` lets the tape go on.
submit_reader() {
  dataset data 12 16K
  SUM=$(alice 'cat data/* | cksum')
  put_away data
  touch stall
  submit alice --gpus=2 --comment='my [own] words' <<<'#PCC -p data -m ro --strict
echo $CUDA_VISIBLE_DEVICES $(cat data/* | cksum) $(findmnt -no FSTYPE data | grep -c gluster)'
  await 30 is_noted "my [own] words [millrace: waits for recall: 0 of 12 files, 0 B of 192.0 KiB"
  await 30 has_moves 1
}

is_deferred() { [[ $(inside squeue -h -j "$JOB" -o %T,%r,%N) == PENDING,BeginTime, ]]; }
is_waiting() {
  await 30 is_deferred
  equal "$(gpus_in_use)" 0
}

reads_right() {
  is_waiting
  rm stall
  finish
  equal "$OUT" "0,1 $SUM 0"
  equal "$(comment)" "my [own] words"
}

@test "a GPU job stays pending while its data is recalled, and then reads it from local disk" {
  manage
  submit_reader
  has "$(as alice millrace jobs)" "recall: 0 of 12 files"
  is_waiting
  equal "$(report .prefetch)" null
  reader=$JOB
  occupy n1 5
  occupy n2 9
  occupy n3 9
  JOB=$reader
  rm stall
  await 30 is_reported '.prefetch.nodes[0].state' ready
  run -1 hsm release --stubs data
  has "$output" "job $JOB has named $W/data"
  vacate "$(report '.prefetch.nodes[0].name')"
  finish
  equal "$OUT" "0,1 $SUM 0"
  equal "$(copies) $(report '.recall | [.state, .files_done]')" '0/0 ["done",12]'
  hsm release --stubs data
}

@test "the job gets its data though a mover is killed, and then the manager" {
  manage
  start_mover n1
  submit_reader
  start_mover n2
  inside kill -KILL "$(<mover-n1)"
  await 60 has_moves 1 n2
  control daemon_stop manager KILL
  is_waiting
  control daemon_start manager
  await 30 is_reported .recall.files 12
  reads_right
}

@test "a job causes no restore of what its user may not read, and learns nothing of it" {
  manage
  bob 'mkdir -p data/closed hidden; cd data; echo a >open; echo b >own; echo c >team; echo d >closed/file
    echo e >../hidden/file; chmod 600 own; chgrp team team; chmod 640 team; chmod 700 closed ../hidden'
  alice 'ln -s hidden/file link'
  put_away data hidden
  job alice <<<$'#PCC -p data,hidden/file,link,hidden/* -m ro\ncat data/open data/team'
  has "$OUT" $'a\nc'
  equal "$(stubs_in .)" "data/closed/file data/own hidden/file link"
  equal "$(report '.recall | [.files, .bytes, .failed]')" "[2,4,0]"
}

@test "--archive archives the user's own output once it is written back" {
  manage
  bob 'mkdir -m 777 out; echo other >out/bobs'
  job alice -N 2 <<<$'#PCC -p out -m out --archive\n#PCC -p plain -m out
srun sh -c "echo result | tee plain/\$SLURM_PROCID >out/\$SLURM_PROCID"'
  await 30 is_reported '.archive | [.state, .files_done]' '["done",2]'
  equal "$(hsm state --json out plain | jq -r '.files[].state' | xargs)" "archived archived new new new"
}

@test "archive and restore hire movers from Slurm, and fail if their job is cancelled" {
  manage
  dataset data 6 16K
  sum=$(alice 'cat data/* | cksum')
  run -1 alice 'millrace archive --slurm 2 data'
  has "$output" "--slurm needs root"
  run -2 hsm archive --slurm 2 --direct data
  equal "$(hsm archive --slurm 2 --slurm-option=--nodelist=n2,n3 --json data | jq .archived)" 6
  equal "$(cut -c 1 moves | sort -u)" n
  hsm release -q --stubs data

  touch stall
  : >moves
  hsm restore --slurm 1 data 2>said 3>&- &
  await 30 has_moves 1 n
  inside scancel -n millrace-restore
  status=0
  wait $! || status=$?
  equal "$status $(queue '.open | length')" "1 0"
  has "$(<said)" "run the command again"
  rm stall
  equal "$(hsm restore --slurm 3 --json data | jq .restored)" 6
  equal "$(alice 'cat data/* | cksum')" "$sum"
}

@test "where files can be released, the staging deadline is still reported as the site set it" {
  configure cache 'bandwidth = 100K'
  configure slurm 'stage_timeout = 2s'
  manage
  dataset data 1 4M
  job alice <<<$'#PCC -p data -m ro\ncat data/* | wc -c'
  has "$OUT" "staging took longer than the site's limit of 2s"
  has "$OUT" 4194304
}
