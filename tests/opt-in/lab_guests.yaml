# Debian 12's own kernel, with the suites and a build in /opt/millrace. See lab_guests.bats.
software:
  - packages: [bats, jq, acl, attr, python3, procps, e2fsprogs, xfsprogs, btrfs-progs, mount, iproute2,
               hostname, strace, curl, rsync, libarchive-tools, groff-base, bsdutils, slurmctld, slurmd, slurm-client, munge,
               libjansson4, libsqlite3-0, libxxhash0, libcurl4, libmicrohttpd12, libexpat1, libzstd1,
               libyaml-0-2, libpq5]
  - {tree: "${MILLRACE_TREE}", into: /opt/millrace, groups: [client]}

nodes:
  server:
    roles: nfs-server
  client:
    cpus: 2
    memory: 3G
    disks: [8G]
    roles: nfs-client
    setup: |
      mke2fs -q -t ext4 "$LAB_DISKS"
      mount "$LAB_DISKS" /var/tmp
      chmod 1777 /var/tmp
      modprobe -a loop xfs btrfs overlay fuse
      # NFS 4 has no POSIX ACLs, so the tests there go without.
      install -D /usr/bin/true /opt/no-acls/setfacl
