# shellcheck shell=sh disable=SC2154,SC2034
# What lustre-server and lustre-client share. Lustre itself comes from the lab file's `software`.
#: include sharing
#: packages kmod libreadline8 libyaml-0-2 libnl-3-200 libnl-genl-3-200 libkeyutils1 libjson-c5

SERVERS=$(lab_role lustre-server)

# Prints "NODE DISK KIND INDEX" for each target of the file system; the first disk is 1. A target
# that names no index gets the lowest that is free.
list_targets() {
  for node in $SERVERS; do
    echo "$node $(lab_setting "$node" lustre-server targets)"
  done | awk '
    { for (i = 2; i <= NF; i++) if ($i != "-") {
        split($i, part, ":")
        place[++count] = $1 " " i - 1; kind[count] = part[1]; number[count] = part[2]
        taken[substr(part[1], length(part[1]) - 2), part[2]] } }
    END { for (i = 1; i <= count; i++) {
        family = substr(kind[i], length(kind[i]) - 2)
        for (n = 0; number[i] == ""; n++) if (!((family, n) in taken)) { number[i] = n; taken[family, n] }
        print place[i], kind[i], number[i] } }'
}

TARGETS=$(list_targets)
MGS=$(echo "$TARGETS" | awk '$3 ~ /^mgt/ { print $1 }')
[ "$(echo "$MGS" | wc -w)" = 1 ] || lab_fail "Lustre needs exactly one target mgt or mgt+mdt on a lustre-server"
FSNAME=$(lab_setting "$MGS" lustre-server fsname)

count_targets() { echo "$TARGETS" | grep -c "^[^ ]* [^ ]* [^ ]*$1 " || true; }

# service_nids NODE: its own, then those of the partners that may take its targets over.
service_nids() {
  for peer in $1 $(lab_setting "$1" lustre-server failover); do
    case $peer in
    *@*) echo "$peer" ;;
    *) echo "$(lab_address "$peer")@tcp" ;;
    esac
  done
}

MGS_NIDS=$(service_nids "$MGS" | paste -sd :)

need_lustre() {
  need_own_kernel Lustre
  modinfo lustre >/dev/null 2>&1 ||
    lab_fail "$LAB_NODE has no Lustre modules for its kernel, $(uname -r); add packages or an install tree to 'software', and set 'kernel' to the one that they were built for"
  ldconfig
  # mount.lustre would write a file there, and believe it after a restart.
  ln -sf /proc/self/mounts /etc/mtab
  mkdir -p /etc/modprobe.d
  echo 'options lnet networks="tcp0(eth0)"' >/etc/modprobe.d/lab-lustre.conf
}
