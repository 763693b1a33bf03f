# shellcheck shell=sh disable=SC2154
# Formats and mounts a Lustre target on each of the node's disks.
#: include lustre
#: packages libtirpc3 libssl3 libudev1 zlib1g fdisk
#: setting targets mgt+mdt ost
#: setting fsname lustre
#: setting backfstype zfs
#: setting failover
#: setting mkfs_options

# each_target PATTERN FUNCTION: calls it for this node's targets of those kinds, with these set:
# disk, kind, index, name (as Lustre has it), and device (as mount takes it).
each_target() {
  while read -r node number kind index; do
    # shellcheck disable=SC2254 # It is a pattern.
    case "$node $kind" in "$LAB_NODE "$1) ;; *) continue ;; esac
    disk=$(echo "$LAB_DISKS" | awk -v n="$number" '{ print $n }')
    [ -n "$disk" ] || lab_fail "lustre-server: $LAB_NODE has no disk for its target $kind; give the group more 'disks'"
    case $kind in
    mgt) name=MGS ;;
    mdt | mgt+mdt) name=$(printf '%s-MDT%04x' "$FSNAME" "$index") ;;
    ost) name=$(printf '%s-OST%04x' "$FSNAME" "$index") ;;
    *) lab_fail "lustre-server: '$kind' is not a target; use mgt, mdt, mgt+mdt, ost or -" ;;
    esac
    if [ "$backfstype" = zfs ]; then device=$name/target; else device=$disk; fi
    "$2" </dev/null
  done <<TARGETS
$TARGETS
TARGETS
}

format() {
  case $kind in
  mgt) set -- --mgs ;;
  mgt+mdt) set -- --mgs --mdt --index="$index" ;;
  *) set -- "--$kind" --index="$index" --mgsnode="$MGS_NIDS" ;;
  esac
  [ -z "$failover" ] || set -- "$@" --servicenode="$(service_nids "$LAB_NODE" | paste -sd :)"
  # shellcheck disable=SC2086 # They are words.
  set -- "$@" --fsname="$FSNAME" --backfstype="$backfstype" $mkfs_options "$device"
  if [ "$backfstype" = zfs ]; then
    # Given a whole disk, ZFS would wait for udev to announce its partitions.
    echo , | sfdisk -q "$disk"
    set -- "$@" "${disk}1"
  fi
  mkfs.lustre "$@"
  mkdir -p "/mnt/$name"
}

mount_target() {
  if [ "$backfstype" = zfs ] && ! zpool list "$name" >/dev/null 2>&1; then
    zpool import -f -o cachefile=none -d "${disk}1" "$name"
  fi
  mount -t lustre "$device" "/mnt/$name"
}

role_prepare() {
  need_lustre
  for peer in $failover; do
    case $peer in
    *@*) ;;
    *) [ -n "$(lab_address "$peer")" ] || lab_fail "lustre-server: failover: there is no node $peer" ;;
    esac
  done
  case $backfstype in
  zfs | ldiskfs) ;;
  *) lab_fail "lustre-server: backfstype must be zfs or ldiskfs" ;;
  esac
  modinfo "osd_$backfstype" >/dev/null 2>&1 || lab_fail "lustre-server: this Lustre was built without $backfstype"
  if [ "$backfstype" = zfs ]; then
    # A pool that can fail over must tell its hosts apart.
    zgenhostid -f "$(printf '4c4142%02x' "${LAB_ADDRESS##*.}")"
    modprobe zfs
  fi
  each_target '*' format
}

role_start() {
  modprobe -a lustre "osd_$backfstype"
  each_target 'mgt*' mount_target
}

# Until then a file cannot be striped over all of them.
can_use_all_osts() {
  [ "$(lctl get_param -n "osp.$FSNAME-OST*-osc-${name#"$FSNAME"-}.prealloc_last_id" | grep -vcx '[01]')" = "$(count_targets ost)" ]
}
await_osts() { lab_await 300 can_use_all_osts; }

role_ready() {
  each_target mdt mount_target
  each_target ost mount_target
  # After a restart, other servers may be down.
  [ ! -e /etc/lab-lustre-started ] || return 0
  each_target '*mdt' await_osts
  touch /etc/lab-lustre-started
  sync
}
