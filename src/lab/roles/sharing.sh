# shellcheck shell=sh
# For roles that care what nodes in namespaces share.

# lab_shares network|processes|files
lab_shares() { case ${LAB_SHARED:-} in *"$1"*) ;; *) false ;; esac }

# need_own_root ROLE: for one that changes the system's files, and listens on every address.
need_own_root() {
  if lab_shares files || lab_shares network; then
    lab_fail "$1: this role needs nodes that share neither files nor network"
  fi
}

# need_own_kernel WHAT: for one that would otherwise load modules and start services in the host's.
need_own_kernel() {
  [ "$LAB_BACKEND" = qemu ] || lab_fail "$1 needs a kernel of its own; use 'backend: qemu'"
}
