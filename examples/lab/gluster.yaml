# A replicated GlusterFS volume, written in parallel by MPI ranks on two clients, before, while and
# after a server is away. It needs root. With `backend: qemu` it does not, and is slower.
backend: namespaces
base: {debian: bookworm}

software:
  - packages: [openmpi-bin, libopenmpi-dev, gcc, libc6-dev]
  - {tree: mpi, into: /opt/mpi, groups: [client]}

nodes:
  server:
    count: 3
    disks: [1G]
    roles:
      gluster-server: {replica: 3, options: [network.ping-timeout=5]}
  client:
    count: 2
    roles: [gluster-client, ssh]
    setup: |
      mpicc -O2 -o /usr/local/bin/shared-file /opt/mpi/shared-file.c
      printf '%s slots=2\n' $(lab_group client) >/etc/openmpi/openmpi-default-hostfile
      # The default makes a lock file anew at each open, and other clients remember the old one.
      echo 'io = romio321' >>/etc/openmpi/openmpi-mca-params.conf

test:
  - name: four ranks on two clients share one file
    run: mpiexec --allow-run-as-root --map-by node --bind-to none shared-file /mnt/gluster/first
  - kill: server3
  - name: they do so with a server down
    run: mpiexec --allow-run-as-root --map-by node --bind-to none shared-file /mnt/gluster/second
  - restart: server3
  - name: the server gets what it missed
    on: server3
    run: |
      is_healed() {
        gluster volume heal lab
        [ "$(cksum </srv/gluster/lab/first)" = "$(cksum </srv/gluster/lab/second)" ]
      }
      lab_await 120 is_healed
