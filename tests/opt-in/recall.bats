# More of what can happen while a job's files are recalled.
load ../lib/recall
load ../lib/gated

@test "a job that comes while there is no manager waits for one, and a cancelled job's recall ends" {
  manage
  dataset data 2 1K
  dataset other 2 1K
  put_away data other
  touch stall
  submit alice --array=1-3 <<<$'#PCC -p other -m ro\ntrue'
  await 30 is_noted "0 of 2 files" "${JOB}_3"
  equal "$(queue '.open | length')" 1
  control daemon_stop manager
  inside scancel "$JOB"
  submit alice <<<$'#PCC -p data/f*1 -m ro --strict\nwc -c <data/f00001'
  await 30 is_noted "the manager does not answer"
  control daemon_start manager
  await 30 is_queue '[.open[].label]' "[\"job $JOB\"]"
  rm stall
  finish
  equal "$OUT" 1024
  equal "$(stubs_in .)" "data/f00000 other/f00000 other/f00001"
}

@test "a file that cannot be restored is named, and stops only a strict job" {
  manage
  alice 'mkdir data; echo a >data/good; echo b >data/lost'
  put_away data/lost
  truncate -s 1 tape/packs/*/*
  put_away data/good
  submit alice <<<$'#PCC -p data -m ro --strict\necho ran'
  strict=$JOB
  job alice <<<$'#PCC -p data -m ro\ncat data/good'
  has "$OUT" "warning: not all of the job's released files are back: 1 failed, such as data/lost"
  has "$OUT" $'\na'
  has "$(as alice millrace jobs "$JOB")" "error: 1 failed, such as data/lost"
  finish "$strict"
  equal "$(state "$strict")" FAILED
  lacks "$OUT" ran
}

reader_of() { printf '#PCC -p %s -m ro --strict\ncat %s/* | wc -c\n' "$1" "$1"; }
in_order() { queue '[.open[] | select(.urgency == "job")] | sort_by(.planned_start) | map(.label) | join(", ")'; }
is_in_order() { [[ $(in_order) == "job $1, job $2" ]]; }

@test "recalls begin before a job is eligible, and follow its planned start and its priority" {
  manage
  for name in a b c; do dataset $name 2 1K; done
  put_away a b c
  touch stall
  submit alice --begin=now+3hours < <(reader_of a)
  first=$JOB
  submit alice --begin=now+2hours < <(reader_of b)
  second=$JOB
  submit alice --hold < <(reader_of c)
  await 30 is_in_order "$second" "$first"
  await 30 is_noted "[millrace: recall: 0 of 2 files" "$first"
  inside scontrol update "job=$first" StartTime=now+90minutes
  await 30 is_in_order "$first" "$second"

  inside scontrol update "job=$first,$second" StartTime=now
  await 30 is_noted "waits for recall" "$first"
  await 30 is_noted "waits for recall" "$second"
  inside scontrol update "job=$first" Priority=5
  await 30 is_in_order "$second" "$first"
  as alice scontrol hold "$second"
  await 30 is_in_order "$first" "$second"
  rm stall
  finish "$first"
  equal "$OUT" 2048
  await 30 sh -c "! ls -l $CLUSTER/brick/${W##*/}/b | grep -q '^l'"
  equal "$(inside squeue -h -j "$second" -o %r) $(stubs_in c)" "JobHeldUser f00000 f00001"
}

@test "a dependent job gets what was released into its path while it waited" {
  manage
  dataset data 1 1K
  dataset spare 1 1K
  put_away data spare
  occupy n1 5
  submit alice -d "afterok:$JOB" < <(reader_of data)
  await 30 is_reported .recall.state 'done'
  alice 'mv spare/f00000 data/more'
  vacate n1
  finish
  equal "$OUT" 2048
}

@test "the note gives an estimate, and a heterogeneous job waits for each component" {
  manage
  dataset a 1 1K
  dataset b 1 1K
  put_away a b
  hsm restore a
  touch stall
  submit alice <<<$'#SBATCH -n 1\n#PCC -p a -m ro\n#SBATCH hetjob\n#SBATCH -n 1\n#PCC -p b -m ro
srun --het-group=1 wc -c b/f00000'
  await 30 is_noted "0 of 1 file, 0 B of 1.0 KiB, about " "$JOB+1"
  has "$(as alice millrace jobs $((JOB + 1)))" " left"
  equal "$(state "$JOB")" PENDING
  rm stall
  finish
  equal "$OUT" "1024 b/f00000"
}

@test "a release that has just asked Slurm still leaves a new job's files" {
  manage
  make_input
  hsm archive
  # An answer that takes two seconds is kept for twenty. The first file then waits to be confirmed.
  printf '#!/bin/sh\nsqueue "$@"; sleep 2\n' | install -D -m 755 /dev/stdin slow/squeue
  printf '#!/bin/sh\ntouch %s/asked; while [ -e %s/stall ]; do sleep 0.05; done\n' "$T" "$T" |
    install -m 755 /dev/stdin confirm
  sed -E "s|^slurm \{|& commands = $T/slow;|; s|put_command|offline = yes; confirm_command = $T/confirm; &|" \
    "$MILLRACE_HOME/millrace.conf" >slow.conf
  touch stall
  hsm -c "$T/slow.conf" release --stubs data 2>said 3>&- &
  await 30 test -e asked
  submit alice <<<"#PCC -p data -m ro
$PAUSE"
  await 30 test -e ready
  rm stall
  wait $! || true
  has "$(<said)" "job $JOB has named $W/data"
}

# Bob's files, of which ACLs let alice read only the first. It sets $OUT.
recall_by_acl() {
  bob 'mkdir data; cd data; echo a >granted; echo b >barred; echo c >own
    chmod 600 granted own; setfacl -m u:alice:r granted; setfacl -m u:alice:- barred'
  put_away data
  touch stall
  submit alice -w n1 -o "$T/out" <<<$'#PCC -p data -m ro\ncat data/granted'
  await 30 is_noted "waits for recall: 0 of 1 file,"
  rm stall
  await 60 has_ended "$JOB"
  equal "$(tail -n 1 out)" a
  equal "$(hsm state --json data | jq -r '.files[].state' | xargs)" "released archived released"
}

@test "a stub is judged by the ACL that its file had" {
  W=$T/fs
  install -d -m 777 "$W"
  manage
  recall_by_acl
}

@test "files behind a gate are recalled, by their ACLs, before the job reads them" {
  obstacle=$(image_obstacle ext4)
  [[ -z $obstacle ]] || skip "$obstacle"
  W=$T/fs
  mkdir "$W"
  make_image ext4 disk 64M
  inside "$TOP/bin/millrace-gate" mount "$DEVICE" "$W" 3>&-
  on n1 sh -c "mountpoint -q $W || mount $DEVICE $W"
  inside chmod 777 "$W"
  manage
  recall_by_acl
  equal "$(inside find "$W/data" -type l)" ""
}

@test "output waits for room in a full queue, through a restart, and is then archived" {
  manage
  dataset data 1 1K
  touch stall
  alice 'export ASAN_OPTIONS+=:detect_leaks=0; for i in {1..100}; do millrace archive -q --no-wait data; done'
  job alice <<<$'#PCC -p out -m rw --archive\necho result >out/file'
  equal "$(report '.archive | [.ticket, .state]')" '[0,"searching"]'
  restart manager
  rm stall
  await 60 is_reported '.archive | [.state, .files_done]' '["done",1]'
}

@test "a file that was mended while its strict job waited does not stop it" {
  manage
  make_input
  put_away data
  cp -a tape/packs away
  truncate -s 1 tape/packs/*/*
  occupy n1 5
  submit alice -w n1 < <(reader_of data)
  await 30 is_reported .recall.failed 1
  cp -a away/. tape/packs
  vacate n1
  finish
  equal "$OUT" 6
}
