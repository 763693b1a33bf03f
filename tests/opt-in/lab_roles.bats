# The examples of the ready roles. Those with Lustre need LUSTRE_TREE, and LUSTRE_KERNEL unless the
# tree is for Debian's newest kernel.
load ../lib/lab

# passes NAME STEPS
passes() {
  "$REPO/scripts/install-packages" lab lab-more
  lab run --results results "$REPO/examples/lab/$1.yaml" >said
  equal "$(junit "$1" | tr , '\n' | grep -c '=ok$')" "$2"
}

need_lustre() {
  need_qemu
  need_root
  [[ -n ${LUSTRE_TREE:-} ]] || skip "LUSTRE_TREE names no install tree"
}

@test "MPI ranks on two GlusterFS clients share a file, also while a server is down" {
  need_sandbox
  passes gluster 5
  equal "$(grep -o 'on client. .* 0 wrong words' said | cut -d ' ' -f 2 | sort | uniq -c | xargs)" "4 client1 4 client2"
}

@test "Slurm has GPUs, MPS, slurmrestd, power saving and millrace" {
  need_sandbox
  "$REPO/scripts/install-packages" build cluster rest lab-roles
  passes slurm 4
}

@test "Lustre has two MDTs, and its client outlives a restart of the server" {
  need_lustre
  passes lustre 3
}

@test "a TASSI inventory gives a working Lustre, with its indexes and failover address" {
  need_lustre
  passes tassi 1
}
