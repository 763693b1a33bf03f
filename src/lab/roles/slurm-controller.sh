# shellcheck shell=sh disable=SC2154
# slurmctld, and slurmrestd if asked for.
#: include slurm
#: packages slurmctld slurm-client slurmrestd slurm-wlm-jwt-plugin munge iproute2
#: setting name lab
#: setting directory /var/lib/lab
#: setting users alice bob
#: setting homes
#: setting rest false
#: setting configless false
#: setting power_saving
#: setting conf

# write_switch on|off COMMANDS: a node is "off" while its daemons are stopped.
write_switch() {
  cat >"$top/etc/power-$1" <<SCRIPT
#!/bin/sh
export SLURM_CONF=$SLURM_CONF PATH='$PATH'
for node in \$(scontrol show hostnames "\$1"); do
  ssh "root@\$node" "$2"
done
SCRIPT
  chmod 755 "$top/etc/power-$1"
}

role_prepare() {
  configure
  add_daemon slurmctld "$(listens :6817)" "slurmctld -D"
  if [ "$rest" = true ]; then
    (umask 077 && head -c 32 /dev/urandom >"$top/state/jwt.key")
  fi
  [ -n "$power_saving" ] || return 0
  for node in $(listed_nodes); do
    lab_role ssh | grep -qx "$node" || lab_fail "power_saving needs the role ssh on $node"
  done
  write_switch on "cd $top/start; [ ! -e node-\$node ] || ./node-\$node; ./slurmd-\$node -b"
  write_switch off "cat $top/run/*-\$node.pid | xargs kill"
}

role_start() {
  start_basics
  chown -R slurm: "$top/state"
  "$top/start/slurmctld"
}

# It runs as a user of its own, so that only a token can make a job someone's.
start_rest() {
  # By default it would also load the plugins that need slurmdbd.
  plugin=$(setpriv --reuid=slurmrestd --regid=slurmrestd --clear-groups slurmrestd -s list 2>&1 |
    grep -oE 'openapi/(slurmctld|v0[0-9.]+)' | sort | tail -n 1)
  add_daemon slurmrestd "$(listens "$LAB_ADDRESS:6820")" \
    "env SLURM_JWT=daemon slurmrestd -u slurmrestd -g slurmrestd -a rest_auth/jwt -s $plugin $LAB_ADDRESS:6820"
  "$top/start/slurmrestd"
}

all_have_joined() { [ "$(sinfo -hN -t idle -o %N | sort -u | wc -l)" = "$(listed_nodes | wc -l)" ]; }

role_ready() {
  make_homes
  [ "$rest" != true ] || start_rest
  # After a restart, nodes may be busy or down.
  [ -e "$top/run/joined" ] || lab_await 300 all_have_joined
  touch "$top/run/joined"
}
