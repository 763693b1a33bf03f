# shellcheck shell=sh disable=SC2154
# Mounts the file system of the nodes that have the role lustre-server.
#: include lustre
#: setting mount /mnt/lustre
#: setting options user_xattr,flock

role_prepare() {
  need_lustre
  mkdir -p "$mount"
}

role_start() { modprobe lustre; }

sees_all_targets() {
  [ "$(lfs df "$mount" | grep -c '\[[MO][DS]T:[0-9]*\]')" = $(($(count_targets mdt) + $(count_targets ost))) ]
}

role_ready() {
  lab_await 300 mount -t lustre -o "$options" "$MGS_NIDS:/$FSNAME" "$mount"
  [ -e /etc/lab-lustre-mounted ] || lab_await 300 sees_all_targets
  touch /etc/lab-lustre-mounted
}
