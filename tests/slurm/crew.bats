# The option --slurm, which moves data as a job on several nodes.
load ../lib/ahead

on_brick() { echo "$CLUSTER/brick/${W##*/}/$1"; }
same_shared() { inside bash -c "$(declare -f describe same_trees); same_trees $W/$1 $W/$2"; }
drafts_in() { find "$(on_brick "$1")" -name '.millrace-*' | wc -l; }

# start_copy ARGUMENT...: by alice, in the background, with its messages in `log`.
start_copy() {
  rm -f pid log
  # nsenter passes a death by SIGINT on only if it does not itself ignore that.
  as alice sh -c '"$@"; exit' - env --default-signal=INT --chdir="$W" \
    bash -c 'echo $$ >"$0/pid"; exec millrace copy "$@"' "$T" "$@" >log 2>&1 3>&- &
  COPY=$!
}
tasks_on() { on "$1" bash -c 'pgrep --ns $$ --nslist uts -f "^[^ ]*/millrace [c]opy --task"'; }
no_tasks() { ! inside pgrep -f '^[^ ]*/millrace [c]opy --task'; }
copy_ends_with() {
  local status=0
  wait "$COPY" || status=$?
  equal "$status" "$1"
}

@test "copy --slurm gives an ordinary user the same tree as copy does, with no manager" {
  control daemon_stop manager
  awkward_dataset "'a \$(b)'"
  alice 'mv a* src; ln -s src "from \$(here) %j"'
  run -0 --separate-stderr alice 'millrace copy --slurm 3 --slurm-option=--comment="a b" --verify --json from* dst'
  equal "$(jq -c 'del(.seconds)' <<<"$output")" "$(alice 'millrace copy --json src plain' | jq -c 'del(.seconds)')"
  await 30 queue_is_empty
  equal "$(inside squeue -h -t all -n millrace-copy -o '%u %D %k %T')" "alice 3 a b COMPLETED"
  same_shared src dst
  equal "$(drafts_in dst)" 0
  alice 'echo more >>src/first'
  has "$(alice 'millrace copy --slurm 2 src dst')" "2 copied (12 B), 17 unchanged, 0 failed"
  same_shared src dst
}

@test "each node gets a large file, others take a late one's shares, and what changed meanwhile is copied" {
  dataset src 60 64K
  alice 'for n in 1 2 3; do head -c 1M /dev/urandom >src/large$n; done; echo no >src/closed; chmod 0 src/closed'
  occupy n1 5
  # Each task leaves its reports in a file. The first begins when the others have ended.
  printf '#!/bin/bash\nexec srun "${@:1:8}" bash -c %q - "${@:9}"\n' \
    "until [ \$SLURM_PROCID != 0 ] || [ -e $T/ended-1 -a -e $T/ended-2 ]; do sleep 0.05; done
    \"\$@\" | tee $T/said-\$SLURM_PROCID; touch $T/ended-\$SLURM_PROCID" | install -D -m 755 /dev/stdin commands/srun
  configure slurm "commands = $T/commands"
  start_copy --slurm 3 --bandwidth 9M src dst
  await 30 grep -q 'queued and waiting' log
  alice 'echo new >src/f00001; rm src/f00002'
  vacate n1
  copy_ends_with 1
  has "$(<log)" "src/closed: cannot open it: Permission denied"
  has "$(<log)" "62 copied (6.6 MiB), 0 unchanged, 1 failed"
  for said in said-{0,1,2}; do
    bytes=$(jq -s 'map(.more[4]) | add' "$said")
    ((bytes >= 1048576))
  done
  shares() { jq -s 'map(.more[6]) | add' "$@"; }
  equal "$(shares said-0)" 1
  (($(shares said-1 said-2) >= 30))
  equal "$(shared dst/f00001)" new
}

@test "a task's death fails the copy, Ctrl-C cancels its job, and it can be repeated" {
  dataset src 12 256K
  start_copy --slurm 2 --slurm-option=--nodelist=n1,n2 --bandwidth 20K src dst
  await 30 tasks_on n2
  inside kill -KILL "$(tasks_on n2)"
  copy_ends_with 1
  has "$(<log)" "the Slurm job did not finish"
  for signal in INT KILL; do
    await 30 queue_is_empty
    start_copy --slurm 3 --bandwidth 20K src dst
    await 30 tasks_on n3
    inside kill "-$signal" "$(<pid)"
    copy_ends_with $((128 + $(kill -l $signal)))
    await 30 no_tasks
  done
  await 30 queue_is_empty
  start_copy --slurm 1 --slurm-option=--begin=now+1hour src dst
  await 30 grep -q 'queued and waiting' log
  inside kill -INT "$(<pid)"
  copy_ends_with 130
  queue_is_empty
  alice 'millrace copy --slurm 3 src dst'
  same_shared src dst
}

@test "copy --slurm says what is wrong with its options, or with a directory that nodes lack" {
  make_input
  run -2 alice 'millrace copy --slurm-option=--time=1 data dst'
  has "$output" "--slurm-option needs --slurm"
  run -2 alice 'millrace copy --slurm 1 --slurm-option="-p all" data dst'
  has "$output" "one long option of srun"
  run -1 alice 'millrace copy --slurm 1 --slurm-option=--partition=none data dst'
  has "$output" "nvalid partition"
  inside install -d -o alice "$CLUSTER/local/own"
  run -1 alice "millrace copy --slurm 1 data $CLUSTER/local/own"
  has "$output" "$CLUSTER/local/own is not the same directory here"
}
