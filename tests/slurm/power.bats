load ../lib/ahead

# The site's two programs only say what they were asked. The test plays the cloud.
setup_file() {
  make_top
  export CLUSTER=$TOP/cluster OBSTACLE POWER=$TOP/power
  OBSTACLE=$(sandbox_obstacle)
  [[ -z $OBSTACLE ]] || return 0
  install -m 666 /dev/null "$POWER"
  for action in on off; do
    printf '#!/bin/sh\necho "%s $1" >>%s\n' $action "$POWER" | install -m 755 /dev/stdin "$TOP/bin/power-$action"
  done
  export CLUSTER_MILLRACE_CONF="suspend_program = $TOP/bin/power-off; epilog_wait = 1s"
  export CLUSTER_SLURM_CONF="ResumeProgram=$TOP/bin/power-on
SuspendTime=6
SuspendExcNodes=n[1-2]
SuspendTimeout=3
ResumeTimeout=200
SlurmctldParameters=power_save_interval=1"
  cluster_start
  use_gateway
}

was_asked() { [[ $(xargs <"$POWER") == "$1" ]]; }
is_off() { [[ $(inside sinfo -h -n n3 -o %t) == *'~' ]]; }

@test "a resumed node gets its data, and is not suspended until its output is written back" {
  dataset data 3 1K
  await 60 was_asked "off n3"
  control daemon_stop slurmd-n3
  control daemon_stop node-n3
  await 60 is_off

  submit alice -w n3 <<<"#PCC -p data -m ro
#PCC -p out -m rw
cat data/* | wc -c >out/result; $PAUSE"
  await 60 was_asked "off n3 on n3"
  control daemon_start node-n3
  control daemon_start slurmd-n3 -b
  # Slurm waits a fixed minute between resuming a node and pre_run.
  await 120 test -e ready
  equal "$(copies)" 0/0

  control daemon_stop node-n1
  touch go
  await 60 is_off
  was_asked "off n3 on n3"
  # Then only the manager knows what the node holds.
  control daemon_stop node-n3
  run -0 inside "$CLUSTER/etc/millrace-suspend" n3
  has "$output" "n3 stays on for now: it holds output of job $JOB"
  control daemon_start node-n3
  control daemon_start node-n1
  on n3 millrace cache flush
  await 60 awk 'END { exit NR < 3 }' "$POWER"
  equal "$(shared out/result)" 3072
}
