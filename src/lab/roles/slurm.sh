# shellcheck shell=sh disable=SC2154,SC2034
# What the roles slurm-controller, slurm-node and millrace share. The controller has the settings
# that hold for the whole cluster.
#: include sharing

# Sets $controller, and cluster_KEY for each of its settings. Every phase of every role starts
# with this, so it starts no process.
read_cluster() {
  controller=
  while read -r kind key value; do
    case "$kind $key" in
    "role slurm-controller") controller=${controller:+$controller }$value ;;
    setting\ */slurm-controller/*) eval "cluster_${key##*/}=\$value" ;;
    esac
  done <<FACTS
$LAB_FACTS
FACTS
  case $controller in
  '' | *' '*) lab_fail "exactly one node must have the role slurm-controller" ;;
  esac
}

read_cluster
top=$cluster_directory
export SLURM_CONF="$top/etc/slurm.conf" MILLRACE_HOME="$top/millrace"

# Each node writes the same configuration for itself, unless all see the controller's.
has_own_files() { [ "$LAB_NODE" = "$controller" ] || ! lab_shares files; }

# add_daemon NAME TEST COMMAND: writes $top/start/NAME, which starts the daemon with any further
# arguments, and returns when TEST succeeds.
add_daemon() {
  cat >"$top/start/$1" <<SCRIPT
#!/bin/sh
export SLURM_CONF=$SLURM_CONF MILLRACE_HOME=$MILLRACE_HOME PATH='$PATH'
setsid $3 "\$@" >>$top/log/$1.out 2>&1 </dev/null 3>&- &
echo \$! >$top/run/$1.pid
until $2 2>/dev/null; do
  kill -0 \$! 2>/dev/null || { tail -n 5 $top/log/$1.out >&2; exit 1; }
  sleep 0.02
done
SCRIPT
  chmod 755 "$top/start/$1"
}

# listens [ADDRESS]:PORT: prints a TEST for add_daemon.
listens() { echo "ss -Hltn 'src $1' | grep -q ."; }

is_dynamic() { [ "$(lab_setting "$1" slurm-node dynamic)" = true ]; }

listed_nodes() {
  for node in $(lab_role slurm-node); do
    is_dynamic "$node" || echo "$node"
  done
}

write_slurm_conf() {
  cat <<CONF
ClusterName=$cluster_name
SlurmctldHost=$controller($(lab_address "$controller"))
SlurmUser=slurm
AuthInfo=socket=$top/munge/socket,cred_expire=5
StateSaveLocation=$top/state
SlurmdSpoolDir=$top/local/spool
SlurmctldPidFile=$top/state/slurmctld.pid
SlurmdPidFile=$top/local/slurmd.pid
SlurmctldLogFile=$top/state/slurmctld.log
SlurmdLogFile=$top/log/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
KillWait=3
PartitionName=all Nodes=ALL Default=YES MaxTime=1-0 DefaultTime=10
CONF
}

# add_gres NODE NAME COUNT DETAIL
add_gres() {
  [ "$3" != 0 ] || return 0
  echo "NodeName=$1 Name=$2 $4" >>"$top/etc/gres.conf"
  gres=${gres:+$gres,}$2:$3
  case ,$types, in *,$2,*) ;; *) types=$types,$2 ;; esac
}

write_nodes() {
  types=gpu
  for node in $(listed_nodes); do
    gres=
    gpus=$(lab_setting "$node" slurm-node gpus)
    mps=$(lab_setting "$node" slurm-node mps)
    shards=$(lab_setting "$node" slurm-node shards)
    address=$(lab_address "$node")
    add_gres "$node" gpu "$gpus" "File=$top/dev/gpu[0-$((gpus - 1))]"
    add_gres "$node" mps "$mps" "Count=$mps"
    add_gres "$node" shard "$shards" "Count=$shards"
    # Slurm wants a device for each GPU, and may deny it to other jobs, so none is /dev/null.
    while [ $((gpus -= 1)) -ge 0 ]; do
      [ -e "$top/dev/gpu$gpus" ] || mknod "$top/dev/gpu$gpus" c 1 $((gpus % 2 ? 5 : 7))
    done
    # Nodes that share a network need a port each.
    echo "NodeName=$node NodeAddr=$address Port=$((17000 + ${address##*.}))" \
      "CPUs=$(lab_setting "$node" slurm-node cpus)${gres:+ Gres=$gres}"
  done
  echo "GresTypes=$types"
}

write_options() {
  parameters=
  if [ "$cluster_rest" = true ]; then
    printf '%s\n' AuthAltTypes=auth/jwt "AuthAltParameters=jwt_key=$top/state/jwt.key"
  fi
  if [ "$cluster_configless" = true ]; then
    printf '%s\n' MaxNodeCount=254 TreeWidth=65533
    parameters=enable_configless
  fi
  if [ -n "$cluster_power_saving" ]; then
    printf '%s\n' "SuspendTime=$cluster_power_saving" SuspendTimeout=3 ResumeTimeout=200 "ResumeProgram=$top/etc/power-on"
    # millrace puts a program of its own in front.
    [ -n "$(lab_role millrace)" ] || echo "SuspendProgram=$top/etc/power-off"
    parameters=${parameters:+$parameters,}power_save_interval=1
  fi
  [ -z "$parameters" ] || echo "SlurmctldParameters=$parameters"
  for line in $cluster_conf; do echo "$line"; done
}

configure() {
  case $top in
  '' | [!/]* | *[!A-Za-z0-9/._-]*) lab_fail "slurm-controller: directory must be an absolute path of letters, digits and ._-" ;;
  /var/lib/lab) ! lab_shares files || lab_fail "slurm-controller: nodes share the host's files, so give it a directory" ;;
  esac
  mkdir -p "$top/disks/$LAB_NODE" "$top/start"
  has_own_files || return 0
  (cd "$top" && mkdir -p dev etc local log munge run state)
  : >"$top/etc/gres.conf"
  # slurmd would stop where it finds no cgroups, though it is to use none.
  echo CgroupPlugin=cgroup/v1 >"$top/etc/cgroup.conf"
  {
    write_slurm_conf
    write_nodes
    write_options
  } >"$SLURM_CONF"
  # Every node must come to the same key. It guards nothing: the network has no way in.
  (umask 077 && echo "$LAB_NODES" | sha512sum >"$top/munge/key")
  add_daemon munged "test -S $top/munge/socket" "munged --foreground --force --num-threads=4 \
--socket=$top/munge/socket --key-file=$top/munge/key --pid-file=/run/munged.pid --seed-file=/run/munged.seed"
}

# The users exist only in the node: copies of /etc/passwd and /etc/group are mounted over them.
add_users() {
  names=$(echo "$cluster_users" | tr ' ' ,)
  id=60000
  for file in passwd group; do
    grep -vE "^($(echo "slurm,slurmrestd,team,$names" | tr , '|')):" "/etc/$file" >"/run/$file.$LAB_NODE"
  done
  for name in $cluster_users; do
    echo "$name:x:$((id += 1)):$id::${cluster_homes:-$top/home}/$name:/bin/bash" >>"/run/passwd.$LAB_NODE"
    echo "$name:x:$id:" >>"/run/group.$LAB_NODE"
  done
  printf '%s::/nonexistent:/bin/false\n' slurm:x:64030:64030 slurmrestd:x:64031:64031 >>"/run/passwd.$LAB_NODE"
  printf '%s\n' slurm:x:64030: slurmrestd:x:64031: "team:x:$((id + 1)):$names" >>"/run/group.$LAB_NODE"
  for file in passwd group; do
    mount --bind "/run/$file.$LAB_NODE" "/etc/$file"
  done
}

# show_as DIR PATH: lets commands find a configuration without a variable.
show_as() {
  ! lab_shares files || return 0
  mkdir -p "$2"
  mount --bind "$1" "$2"
}

start_basics() {
  [ ! -e "/run/passwd.$LAB_NODE" ] || return 0
  add_users
  mount --bind "$top/disks/$LAB_NODE" "$top/local"
  if [ "$LAB_NODE" = "$controller" ] || [ "$cluster_configless" != true ]; then
    show_as "$top/etc" /etc/slurm
  fi
  has_own_files || return 0
  # Until it has a configuration, a configless slurmd knows only the usual socket.
  mkdir -p /run/munge
  ln -sf "$top/munge/socket" /run/munge/munge.socket.2
  rm -f "$top/munge/socket"
  "$top/start/munged"
}

make_homes() {
  for name in $cluster_users; do
    home=${cluster_homes:-$top/home}/$name
    [ -d "$home" ] || install -d -o "$name" -g "$name" "$home"
  done
}
