# millrace's own suites on Debian's kernel, and on kernel NFS with root squash.
# tests/opt-in/lab_millrace.bats makes the tree, and runs the suites.
kernel: linux-image-cloud-amd64
hang: 5m

software:
  - packages: [acl, attr, bats, btrfs-progs, jq, libarchive-tools, procps, python3, rsync, strace, xfsprogs, zstd,
               libcurl4, libexpat1, libjansson4, libmicrohttpd12, libmunge2, libpq5, libsqlite3-0, libxxhash0]
  - {tree: "${MILLRACE_TREE}", into: /opt/millrace, groups: client}

nodes:
  server:
    disks: [8G]
    roles: nfs-server
  client:
    memory: 2G
    roles: nfs-client
    boot: modprobe -a loop xfs btrfs overlay
