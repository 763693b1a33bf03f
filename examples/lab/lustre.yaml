# Lustre on ZFS, with two MDTs, from an install tree of your own:
#
#   LUSTRE_TREE=DIR LUSTRE_KERNEL=linux-image-VERSION-amd64 millrace-lab run lustre.yaml
#
# DIR has the modules of Lustre and ZFS for that kernel below lib/modules, and their tools below usr.
kernel: ${LUSTRE_KERNEL:-linux-image-amd64}

software:
  - tree: ${LUSTRE_TREE}

nodes:
  server:
    cpus: 2
    memory: 3G
    disks: [1G, 1G, 2G, 2G]
    roles:
      lustre-server: {targets: [mgt+mdt, mdt, ost, ost]}
  client:
    memory: 1G
    roles: lustre-client

test:
  - name: a file on the second MDT is striped over both OSTs
    run: |
      lfs mkdir -i 1 /mnt/lustre/far
      lfs setstripe -c 2 /mnt/lustre/far/file
      head -c 4M /dev/urandom | tee /root/expected >/mnt/lustre/far/file
      sync
      [ "$(lfs getstripe -m /mnt/lustre/far/file) $(lfs getstripe -c /mnt/lustre/far/file)" = "1 2" ]
  - restart: server
  - name: it survives a power cut of the server
    run: |
      lctl set_param 'ldlm.namespaces.*.lru_size=clear'
      cmp /root/expected /mnt/lustre/far/file
