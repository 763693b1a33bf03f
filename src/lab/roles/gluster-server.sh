# shellcheck shell=sh disable=SC2154
# A GlusterFS volume with one brick on each of these nodes, on its first disk if it has one.
#: include sharing
#: packages glusterfs-server e2fsprogs
#: setting volume lab
#: setting replica 1
#: setting options

BRICKS=/srv/gluster

role_prepare() {
  need_own_root gluster-server
  # Servers that were made from one base would all have its identity.
  rm -rf /var/lib/glusterd/glusterd.info /var/lib/glusterd/peers /var/lib/glusterd/vols
  mkdir -p "$BRICKS" /var/log/glusterfs
  [ -z "$LAB_DISKS" ] || mke2fs -q -t ext4 -I 512 "${LAB_DISKS%% *}"
}

role_start() {
  [ -z "$LAB_DISKS" ] || mount -t ext4 "${LAB_DISKS%% *}" "$BRICKS"
  glusterd
}

ask() { gluster --mode=script "$@"; }

has_peers() { [ "$(ask peer status | grep -c 'Peer in Cluster (Connected)')" = "$1" ]; }

create_volume() {
  set --
  for node in $(lab_role gluster-server); do
    [ "$node" = "$LAB_NODE" ] || lab_await 300 ask peer probe "$node"
    set -- "$@" "$node:$BRICKS/$volume"
  done
  lab_await 300 has_peers $(($# - 1))
  [ "$replica" = 1 ] || set -- replica "$replica" "$@"
  ask volume create "$volume" "$@" force
  for option in $options; do
    ask volume set "$volume" "${option%%=*}" "${option#*=}"
  done
  ask volume start "$volume"
}

role_ready() {
  [ "$(lab_role gluster-server | head -n 1)" != "$LAB_NODE" ] || [ -d "/var/lib/glusterd/vols/$volume" ] || create_volume
}
