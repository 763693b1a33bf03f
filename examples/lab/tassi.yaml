# An inventory in TASSI's form, which millrace-lab reads as it is:
#
#   LUSTRE_TREE=DIR millrace-lab run tassi.yaml
all:
  vars:
    ansible_user: root
    vm_dir: /var/lib/tassi/images
    test_script: tassi-test.sh
    network:
      addr: 192.168.70
    bootstrap_vm:
      cpus: 1
      memory_mbs: 1536
      boot_hdd_gbs: 12
    lustre:
      backfstype: zfs
      mgs_node: meta0
    # TASSI has no use for this key. Below it, any key of a lab file may be given.
    millrace_lab:
      kernel: ${LUSTRE_KERNEL:-linux-image-amd64}
  children:
    clients:
      hosts:
        login0: {ip: 50, target_mount: /scratch, hds: []}
    servers:
      children:
        mds:
          vars: {target_type: mdt, hds: [1, 1]}
          hosts:
            meta0: {ip: 10, index: 0, mgt_target: /dev/sdb, mgt_mount: /mnt/mgt, target: /dev/sdc}
        oss:
          vars: {target_type: ost, hds: [2]}
          hosts:
            data0: {ip: 30, index: 7, target: /dev/sdb, failnode: "{{ network.addr }}.10@tcp"}
