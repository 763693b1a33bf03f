# shellcheck shell=sh disable=SC2154
# Mounts the export of a node that has the role nfs-server.
#: include sharing
#: packages nfs-common
#: setting server
#: setting mount /mnt/nfs
#: setting options vers=4.2

role_prepare() { need_own_kernel NFS; }

role_start() {
  modprobe nfsv4
}

role_ready() {
  [ -n "$server" ] || server=$(lab_role nfs-server | head -n 1)
  [ -n "$server" ] || lab_fail "no node has the role nfs-server"
  mkdir -p "$mount"
  mount -t nfs -o "$options" "$server:/" "$mount"
}
