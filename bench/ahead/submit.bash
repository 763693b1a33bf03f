# How fast slurmctld takes jobs from two sbatch processes at a time, while all nodes are busy.
# shellcheck disable=SC2154 # ahead.bash sets shared.

submissions=300
replan ""
printf '#!/bin/sh\ntrue\n' >plain.sh
printf '#!/bin/sh\n#PCC --path=%s --mode=ro\ntrue\n' "$shared/alice" >staged.sh
cp "$SLURM_CONF" with.conf
cp "$CLUSTER/etc/plugstack.conf" with-plugstack.conf

is_busy() { [[ -n $(inside squeue -h -t running) ]]; }
is_torn_down() { (($(inside millrace slurm status --json | jq .jobs.pending) == 0)) && sleep 2; }
is_known() { (($(inside millrace slurm status --json | jq .prefetch.jobs) == submissions)); }

# flood NAME SCRIPT
flood() {
  local start
  as bob sbatch -N 3 --exclusive -t 1 -o /dev/null --wrap 'sleep 60' >/dev/null
  await 30 is_busy
  start=$EPOCHREALTIME
  sample "$1" "$(seconds as alice sh -c "seq $submissions | xargs -P 2 -I @ sbatch -t 1 -o /dev/null $SCRATCH/$2")"
  if [[ $1 == staged ]]; then
    await 50 is_known
    sample planned "$(awk "BEGIN { print $EPOCHREALTIME - $start }")"
  fi
  inside scancel --user alice
  inside scancel --user bob
  drain
  # slurmctld can hang if it is stopped in the middle of a hook.
  await 120 is_torn_down
}

# use_plugins yes|no
use_plugins() {
  control daemon_stop slurmctld
  cp with.conf "$SLURM_CONF"
  cp with-plugstack.conf "$CLUSTER/etc/plugstack.conf"
  if [[ $1 == no ]]; then
    sed -i '/^BurstBufferType=\|^JobSubmitPlugins=/d' "$SLURM_CONF"
    : >"$CLUSTER/etc/plugstack.conf"
  fi
  control daemon_start slurmctld
}

for ((round = 0; round < 3; round++)); do
  use_plugins no
  flood without plain.sh
  use_plugins yes
  flood with plain.sh
  flood staged staged.sh
  replan ""
done
figure submissions_per_second_without "$submissions / $(median without)"
figure submissions_per_second_with "$submissions / $(median with)"
figure submissions_per_second_with_directives "$submissions / $(median staged)"
figure jobs_per_second_into_the_plan "$submissions / $(median planned)"
