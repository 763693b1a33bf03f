# shellcheck shell=sh disable=SC2154
# Mounts the volume of the nodes that have the role gluster-server.
#: include sharing
#: packages glusterfs-client
#: setting mount /mnt/gluster
#: setting options defaults

role_prepare() {
  need_own_root gluster-client
  [ -n "$(lab_role gluster-server)" ] || lab_fail "gluster-client: no node has the role gluster-server"
  mkdir -p "$mount" /var/log/glusterfs
}

role_ready() {
  [ "$LAB_BACKEND" != qemu ] || modprobe fuse
  servers=$(lab_role gluster-server | paste -sd ,)
  volume=$(lab_setting "${servers%%,*}" gluster-server volume)
  lab_await 300 mount -t glusterfs -o "$options" "$servers:/$volume" "$mount"
}
