# Reading TASSI's inventories.
load ../lib/lab

# check [SED_SCRIPT]: the example, so changed.
check() {
  cp "$REPO/examples/lab/tassi-test.sh" .
  sed "${1:-}" "$REPO/examples/lab/tassi.yaml" >inventory.yaml
  LUSTRE_TREE=$T lab check inventory.yaml
}

line_of() { grep -n -m 1 -e "$1" inventory.yaml | cut -d : -f 1; }

@test "an inventory gives nodes with their addresses, disks and targets, and a notice for each unused key" {
  run -0 --separate-stderr check 's/^    lustre:/&\n      version: 2.15.4\n      patch: fix.patch/'
  has "$output" "node login0: 192.168.70.50, 1 CPU, 1.5 GiB; ssh; lustre-client mount=/scratch "
  has "$output" "node meta0: 192.168.70.10, 1 CPU, 1.5 GiB, disk 1.0 GiB, disk 1.0 GiB; ssh; lustre-server targets=mgt mdt:0 "
  has "$output" "disk 2.0 GiB; ssh; lustre-server targets=ost:7 fsname=lustre backfstype=zfs failover=192.168.70.10@tcp "
  has "$output" "test on login0"
  # shellcheck disable=SC2154 # `run` sets it.
  equal "$(sed 's/ has no meaning.*//; s/.*\.//' <<<"$stderr" | xargs)" "ansible_user vm_dir boot_hdd_gbs version patch mgt_mount"
  has "$stderr" "inventory.yaml:$(line_of patch:): all.vars.lustre.patch has no meaning here: Lustre and ZFS come ready built"
}

@test "a host's variable beats its group's, and what is left out follows from the rest" {
  printf '%s\r\n' 'all:' '  vars: {hds: [3], lustre: {backfstype: ldiskfs, mgs_node: 10.77.0.9@tcp}}' '  children:' \
    '    mds: {hosts: {a: , b: {ip: 9, failnode: a}}}' '    OSS: {vars: {hds: [4, 5]}, hosts: {c: {target: sdc, failnode: 20}, d: {hds: 6}}}' \
    '    routers: {hosts: {e: }}' >inventory.yaml
  run -0 env -u LUSTRE_TREE millrace-lab check inventory.yaml
  has "$output" "node a: 10.77.0.1, 1 CPU, 512.0 MiB, disk 3.0 GiB; ssh; lustre-server targets=mdt fsname=lustre backfstype=ldiskfs"
  has "$output" "targets=mgt+mdt fsname=lustre backfstype=ldiskfs failover=a "
  has "$output" "disk 5.0 GiB; ssh; lustre-server targets=- ost fsname=lustre backfstype=ldiskfs failover=10.77.0.20@tcp "
  has "$output" "node d: 10.77.0.3, 1 CPU, 512.0 MiB, disk 6.0 GiB; "
  has "$output" "inventory.yaml:6: all.children.routers has no meaning here"
  has "$output" "inventory.yaml:2: nodes get no Lustre but what their base has"
  lacks "$output" "node e"
}

@test "a mistake in an inventory is refused with its line" {
  while IFS='|' read -r change place message; do
    run -2 check "$change"
    has "$output" "inventory.yaml:$(line_of "$place"): $message"
  done <<'CASES'
s,target: /dev/sdc,target: /dev/sdd,|sdd|/dev/sdd is not among the 2 disks in hds of meta0
s/type: ost/type: oss/|type: oss|'oss' is neither mdt nor ost
s/ip: 30/ip: 10/|data0|meta0 already has 192.168.70.10
s/network.addr/network.base/|data0|cannot work out '{{ network.base }}.10@tcp'
s/hds: \[2\]/hds: []/|data0|the server data0 has no disks
s/data0/meta0/|index: 7|line 30 has the host meta0 already
s/mgt_target/other/; s/node: meta0/node: meta9/|meta9|no host can be the MGS
/^  children:/,$d|^all|this inventory has no hosts
CASES
}
