# shellcheck shell=sh disable=SC2154
# millrace for Slurm: the manager on the controller, and the node daemon on each other node. Name
# it after the Slurm role. Its programs must be on the node's PATH.
#: include slurm
#: setting cache
#: setting slurm

if [ "$LAB_NODE" = "$controller" ]; then daemon=manager; else daemon=node-$LAB_NODE; fi

write_config() {
  extra=$(lab_setting "$controller" millrace slurm)
  [ -z "$cluster_power_saving" ] || extra="suspend_program = $top/etc/power-off; $extra"
  cat <<CONF
cache { directory = "$top/local/cache"; $(lab_setting "$controller" millrace cache) }
manager { host = $controller; listen = $(lab_address "$controller"); socket = /run/millrace/manager.sock }
munge { socket = "$top/munge/socket" }
slurm { $extra }
CONF
}

role_prepare() {
  command -v millraced >/dev/null || lab_fail "millrace: there is no millraced in $LAB_NODE; add it to 'software'"
  [ -d "$top/disks/$LAB_NODE" ] || lab_fail "millrace: name slurm-controller or slurm-node before this role"
  if [ "$daemon" = manager ]; then
    add_daemon manager "$(listens "$LAB_ADDRESS:7940")" "millraced manager"
  else
    address=$LAB_ADDRESS
    # Slurm gives a dynamic node the address that it calls from.
    ! { is_dynamic "$LAB_NODE" && lab_shares network; } || address=$(lab_address "$controller")
    add_daemon "$daemon" "$(listens "$address:7941")" "millraced --listen $address node"
  fi
  has_own_files || return 0
  mkdir -p "$MILLRACE_HOME"
  write_config >"$MILLRACE_HOME/millrace.conf"
  millrace slurm install >>"$SLURM_CONF"
}

role_start() {
  show_as "$MILLRACE_HOME" /etc/millrace
  is_dynamic "$LAB_NODE" || "$top/start/$daemon"
}
