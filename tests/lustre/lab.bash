# Runs the Lustre suites in the lab. The cluster has no build in it, so that its snapshot outlasts a
# change to millrace. The host must be Debian 12, as the guest runs its build.
#
# It needs MILLRACE_BUILD, MILLRACE_LAB (the cluster) and LUSTRE_TREE. With LUSTRE_CLIENT=apart the
# client is in a guest of its own.

LAB_SOURCE=$(realpath "${BASH_SOURCE[0]%/*}/../..")

lab() { "$MILLRACE_BUILD/millrace-lab" "$@"; }

# The guests boot the kernel that the tree's modules are for.
lustre_lab_up() {
  local modules file=lab.yaml
  modules=$(find "$LUSTRE_TREE"/{,usr/}lib/modules -name 'lustre.ko*' -printf '%P\n' -quit 2>/dev/null)
  if [[ -z $modules ]]; then
    echo "$LUSTRE_TREE is neither on Lustre nor an install tree: it has no lustre.ko below lib/modules" >&2
    return 2
  fi
  [[ ${LUSTRE_CLIENT:-} != apart ]] || file=lab-apart.yaml
  LUSTRE_KERNEL=${LUSTRE_KERNEL:-linux-image-${modules%%/*}} lab up "$LAB_SOURCE/tests/lustre/$file"
}

# Puts the build and the suites in the client's /opt/millrace.
lustre_lab_install() {
  local programs
  mapfile -t programs < <(find "$MILLRACE_BUILD" -maxdepth 1 -type f -executable -printf '%P\n')
  tar -c -C "$LAB_SOURCE" tests bench examples man -C "$MILLRACE_BUILD" --transform 's,^\./,build/,' "${programs[@]/#/./}" |
    lab exec client sh -c 'mkdir -p /opt/millrace && tar -x -C /opt/millrace'
}

# lustre_lab_run COMMAND...: runs it there, with what tests/lib/lustre.bash reads.
lustre_lab_run() {
  local mds=localhost
  [[ ${LUSTRE_CLIENT:-} != apart ]] || mds=server
  lab exec client env --chdir=/opt/millrace MILLRACE_BUILD=/opt/millrace/build \
    MILLRACE_LUSTRE=/mnt/lustre MILLRACE_LUSTRE2=/mnt/lustre2 MILLRACE_LUSTRE_MDS=$mds "$@"
}
