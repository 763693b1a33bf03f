# shellcheck shell=sh disable=SC2154
# Kernel NFS, versions 4.0 to 4.2, from the node's first disk if it has one.
#: include sharing
#: packages nfs-kernel-server e2fsprogs
#: setting export /srv/nfs
#: setting options rw,root_squash
#: setting threads 8

role_prepare() {
  need_own_kernel NFS
  [ -z "$LAB_DISKS" ] || mke2fs -q -t ext4 "${LAB_DISKS%% *}"
  mkdir -p "$export" /var/lib/nfs/v4recovery
  touch /var/lib/nfs/etab /var/lib/nfs/rmtab
  echo "$export *($options,fsid=0,no_subtree_check)" >/etc/exports
}

role_start() {
  [ -z "$LAB_DISKS" ] || mount -t ext4 "${LAB_DISKS%% *}" "$export"
  chmod 1777 "$export"
  modprobe nfsd
  mount -t nfsd nfsd /proc/fs/nfsd
  exportfs -r
  rpc.mountd --no-nfs-version 3
  rpc.nfsd --no-nfs-version 3 --no-udp --grace-time 10 --lease-time 10 "$threads"
}
