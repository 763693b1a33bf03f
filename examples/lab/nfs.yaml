# Kernel NFS: a server and two clients, from Debian's packages.
#
#   millrace-lab run examples/lab/nfs.yaml
base: {debian: bookworm, unpack_only: true}
kernel: linux-image-cloud-amd64

nodes:
  server:
    memory: 256M
    disks: [1G]
    roles: nfs-server
  client:
    count: 2
    memory: 256M
    roles: nfs-client

test:
  - name: one client writes
    on: client1
    run: |
      head -c 1M /dev/urandom >/mnt/nfs/data
      cksum </mnt/nfs/data >/mnt/nfs/sum
  - name: the other reads the same bytes
    on: client2
    run: test "$(cksum </mnt/nfs/data)" = "$(cat /mnt/nfs/sum)"
  - name: root is squashed
    on: server
    run: test "$(stat -c %U /srv/nfs/data)" = nobody
