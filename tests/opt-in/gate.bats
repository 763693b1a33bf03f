# The gate's long races, and what an administrator may do to its file system.
# shellcheck disable=SC2317 # `gated` calls the scenarios that the tests define.
load ../lib/gate

long_race() { gate_tool race fs 10000 && equal "$(gate_log)" ""; }

@test "readers and writers that race 10,000 releases meet no wrong byte, on ext4" {
  scenario() { long_race; }
  gated ext4
}

@test "readers and writers that race 10,000 releases meet no wrong byte, on XFS" {
  scenario() { long_race; }
  gated xfs
}

@test "readers and writers that race 10,000 releases meet no wrong byte, on btrfs" {
  scenario() { long_race; }
  gated btrfs
}

@test "readers and writers that race 10,000 releases meet no wrong byte, on a gate that holds only opens" {
  scenario() { long_race; }
  gated ext4 --open-only
}

@test "released files come back after resize2fs has moved their inodes" {
  scenario() {
    unmount
    mkfs.ext4 -qF -b 4096 -I 256 -O ^flex_bg "$DEVICE"
    millrace-gate mount "$DEVICE" fs
    rmdir fs/lost+found
    # Its directories are spread over the disk.
    chattr +T fs
    for dir in {1..8}; do put "$dir/file" 5000; done
    release_all
    before=$(ls -i fs/*/file)
    unmount
    e2fsck -fp "$DEVICE" || (($? == 1))
    resize2fs "$DEVICE" 100M
    millrace-gate mount "$DEVICE" fs
    [[ $(ls -i fs/*/file) != "$before" ]]
    diff -r -x lost+found plain fs
  }
  gated ext4
}

@test "released files come back in a snapshot that has a gate" {
  scenario() {
    put file 5000
    release_all
    btrfs -q subvolume snapshot fs fs/snapshot
    mkdir past
    millrace-gate -o subvol=snapshot mount "$DEVICE" past
    cmp plain/file past/file
    is_intact file
  }
  gated btrfs
}
