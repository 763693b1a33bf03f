# The slower uses of the QEMU back end. They need `scripts/install-packages lab lab-more`.
# shellcheck disable=SC2016 # The variables are for the nodes and the builds.
load ../lib/lab

SMALL=$'base: {unpack_only: true}\nkernel: linux-image-cloud-amd64'

# one_node NAME: writes NAME.yaml, for one small node and what is on standard input.
one_node() { { echo "$SMALL"$'\nnodes: {node: {memory: 256M}}' && cat; } >"$1.yaml"; }

layer_of() { echo "$MILLRACE_LAB_CACHE/$(manifest "$1" ".layers[].name | select(startswith(\"$2\"))")"; }

@test "the compare example fails on Debian's tree, and passes with its patch" {
  need_qemu
  run -0 lab compare -q --results results "$REPO/examples/lab/compare.yaml"
  equal "$output" "fails on tree 2.1.0-1, passes on tree 2.1.0-1+tree-width.patch"
}

@test "a module is built for the guests' kernel, and its LBUG ends the run" {
  need_qemu
  git init -q module
  echo 'obj-m := trip.o' >module/Kbuild
  cat >module/trip.c <<'C'
#include <linux/module.h>
static int __init trip(void) { pr_emerg("LustreError: 1:0:(trip.c:2:trip()) LBUG\n"); return 0; }
module_init(trip);
MODULE_LICENSE("GPL");
C
  git -C module add .
  git -C module commit -qm first
  one_node module <<'YAML'
software:
  git: module
  kernel_headers: true
  build: |
    make -C "$KERNEL_BUILD" M="$PWD" modules
    install -D trip.ko "$DESTDIR/lib/modules/$KERNEL_VERSION/extra/trip.ko"
test: modprobe trip
YAML
  run -124 lab run module.yaml
  has "$output" "node hit an LBUG"
}

@test "a guest that falls silent, or a step that blocks, ends the run with the console" {
  need_qemu
  one_node silent <<'YAML'
hang: 5s
test: {on: host, run: 'kill -STOP "$(pgrep -f "^qemu.* lab_node=node " | while read -r pid; do [ /proc/$pid/cwd -ef $MILLRACE_LAB ] && echo $pid; done)"; sleep 100'}
YAML
  run -124 lab run silent.yaml
  has "$output" "node hangs"
  one_node blocked <<<'test: {run: "fsfreeze -f /lib/modules/*; touch /lib/modules/$(uname -r)/file", timeout: 5s}'
  run -124 lab run blocked.yaml
  has "$output" "task:touch"
  nothing_is_left
}

@test "guests reach each other and nothing else, and NFS outlives its server's restart" {
  need_qemu
  like_nfs restart <<'YAML'
test:
  - {on: all, run: 'test "$(ls /sys/class/net | xargs) $(wc -l </proc/net/route)" = "eth0 lo 2"'}
  - on: host
    run: |
      millrace-lab exec client1 dd if=/dev/zero of=/mnt/nfs/big bs=1M count=50 conv=fsync &
      millrace-lab restart server
      wait $!
  - {on: client2, run: 'head -c 50M /dev/zero | cmp - /mnt/nfs/big'}
YAML
  lab run restart.yaml
}

@test "a root directory, a partitioned qcow2 image with XFS, and a kernel of one's own are used" {
  need_qemu
  need_mounts
  one_node first <<<'test: uname'
  lab run first.yaml
  mkdir root modules mounted
  debugfs -R 'rdump / root' "$(layer_of first disk)/root.img" 2>/dev/null
  version=$(manifest first .kernel)
  mkdir "modules/$version"
  debugfs -R "rdump / modules/$version" "$(layer_of first kernel)/modules.img" 2>/dev/null
  cp "$(layer_of first kernel)/vmlinuz" .
  echo mine >root/etc/marker
  cat >root.yaml <<YAML
base: {root: root}
kernel: {image: vmlinuz, modules: modules/$version, arguments: mine=1}
nodes: {node: {memory: 256M}}
test: grep mine /etc/marker && grep mine=1 /proc/cmdline && touch /written
YAML
  lab run root.yaml
  [[ ! -e root/written ]]

  truncate -s 1G xfs.img
  mkfs.xfs -q xfs.img
  unshare --mount sh -ec 'mount -o loop xfs.img mounted; cp -a root/. mounted; umount mounted'
  truncate -s 1100M disk.img
  printf '%s\n' 'label: gpt' 1M,1M 2M,1G | sfdisk -q disk.img
  dd if=xfs.img of=disk.img bs=1M seek=2 conv=notrunc,sparse status=none
  qemu-img convert -O qcow2 disk.img disk.qcow2
  before=$(cksum <disk.qcow2)
  sed 's/{root: root}/{image: disk.qcow2}/; s|^test: |&grep "vda2 / xfs" /proc/mounts \&\& |' root.yaml >image.yaml
  lab run image.yaml
  equal "$(cksum <disk.qcow2)" "$before"
  sed -i 's|disk.qcow2|&, device: /dev/vda1|' image.yaml
  run -125 lab run image.yaml
  has "$output" "/dev/vda1 has no ext4 or XFS"
}

@test "an installed base takes a package file, and then runs without root" {
  need_qemu
  need_root
  mkdir -p package/DEBIAN
  printf '%s\n' 'Package: mine' 'Version: 1' 'Architecture: all' 'Maintainer: test' 'Description: test' >package/DEBIAN/control
  printf '%s\n' '#!/bin/sh' 'echo ran >/etc/mine' >package/DEBIAN/postinst
  chmod +x package/DEBIAN/postinst
  dpkg-deb -b package mine.deb
  cat >installed.yaml <<'YAML'
kernel: linux-image-cloud-amd64
software: {packages: [munge, mine.deb]}
nodes: {node: {memory: 256M}}
test: id munge && grep ran /etc/mine
YAML
  lab run installed.yaml
  mkdir mine
  give_to_user mine
  as_user() { MILLRACE_LAB_HOME=$T/mine/clusters user millrace-lab "$@" 3>&-; }
  as_user run --results mine/read-only installed.yaml
  chmod 1777 "$MILLRACE_LAB_CACHE"
  for _ in 1 2; do as_user run --results mine/results installed.yaml; done
  cd mine
  equal "$(manifest installed .from_snapshot)" true
  equal "$(as_user cache prune --all --json | jq -r '.[].what')" "a snapshot of installed"
}

@test "a user builds a base that is only unpacked, and KVM is used only if it boots" {
  need_qemu
  one_node mine <<<'test: test "$(stat -c %U /usr/bin/env)" = root'
  give_to_user "$T"
  MILLRACE_LAB_CACHE=$T/cache user millrace-lab run mine.yaml 3>&-
  rm -r clusters
  lab run --accel auto --no-snapshot mine.yaml
  [[ $(manifest mine .accelerator) == @(kvm|tcg) ]]
}
