# As lab.yaml, with the client in a guest of its own. It reaches the servers' settings by ssh.
kernel: ${LUSTRE_KERNEL}

software:
  - packages: [bats, jq, acl, attr, python3, procps, e2fsprogs, iproute2, hostname, strace, curl, rsync, sqlite3,
               slurmctld, slurmd, slurm-client, munge, glusterfs-server, openssh-server, openssh-client,
               libjansson4, libsqlite3-0, libxxhash0, libcurl4, libmicrohttpd12, libexpat1, libzstd1, libpq5, lua5.1,
               bc, gawk, perl, psmisc, lsof, file, time, openssl, python3-yaml, libaio1, bsdextrautils]
  - tree: ${LUSTRE_TREE}

timeout: 20m

nodes:
  server:
    memory: 3G
    disks: [2G, 2G, 4G, 4G]
    roles:
      - lustre-server: {targets: [mgt+mdt, mdt, ost, ost]}
      - ssh
    boot: lctl set_param debug=0 'mdt.*.hsm.loop_period=1' 'mdt.*.hsm_control=enabled' 'mdt.*.identity_upcall=NONE'
  client:
    cpus: ${LUSTRE_CPUS:-2}
    memory: 2G
    roles: [lustre-client, ssh]
    setup: printf '%s\n' 'ControlMaster auto' 'ControlPersist yes' 'ControlPath /run/ssh-%h' >>/etc/ssh/ssh_config
    boot: |
      mkdir -p /mnt/lustre2
      mount -t lustre -o user_xattr,flock "$(lab_address server)@tcp:/lustre" /mnt/lustre2
      lctl set_param debug=0
      modprobe -a loop overlay fuse
