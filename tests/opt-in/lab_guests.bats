# millrace's own suites, in a guest: over kernel NFS with root squash, and on Debian 12's kernel,
# which has no pre-content events. The host must be Debian 12 too, as the guest runs its build.
load ../lib/lab

setup_file() {
  make_top
  export MILLRACE_LAB=$TOP/cluster MILLRACE_TREE=$TOP/tree OBSTACLE=
  grep -qx VERSION_CODENAME=bookworm /etc/os-release || OBSTACLE="this machine is not Debian 12"
  ((EUID == 0)) || OBSTACLE="it needs root"
  [[ -z $OBSTACLE ]] || return 0
  "$REPO/scripts/install-packages" lab lab-more
  # Under emulation, the sanitizers would take hours.
  local build=$REPO/build/guest
  [[ -e $build/build.ninja ]] || meson setup "$build" "$REPO" -Dfaults=true -Dspank=enabled -Ddebug=false -Doptimization=1
  ninja -C "$build"
  mkdir -p "$MILLRACE_TREE/build"
  cp -r "$REPO"/{tests,man,examples} "$MILLRACE_TREE"
  install -m 755 "$build"/{millrace,millraced,millrace-{gate,lab,worker},*.so} "$MILLRACE_TREE/build"
  "$build/millrace-lab" up --no-snapshot --cluster "$MILLRACE_LAB" "$BATS_TEST_DIRNAME/lab_guests.yaml" 3>&-
}

teardown_file() {
  [[ ! -d $MILLRACE_LAB ]] || "$REPO/build/guest/millrace-lab" down
  remove_tree "$TOP"
}

setup() { [[ -z $OBSTACLE ]] || skip "$OBSTACLE"; }
teardown() { :; }

guest() { "$REPO/build/guest/millrace-lab" exec client env --chdir=/opt/millrace MILLRACE_BUILD=/opt/millrace/build "$@" 3>&-; }

# passes COMMAND...: runs bats there, and shows which of its tests were skipped.
passes() {
  run guest "$@"
  echo "$output"
  sed -n 's/^ok .* # skip.*/# &/p' <<<"$output" >&3
  ((status == 0)) && grep -v '# skip' <<<"$output" | grep -q '^ok '
}

@test "the guest squashes root, and its kernel is 6.1" {
  equal "$(guest sh -c 'touch /mnt/nfs/file; stat -c %U /mnt/nfs/file; uname -r | cut -d . -f 1,2' | xargs)" "nobody 6.1"
}

@test "the gate's suite passes" { passes bats --tap tests/cli/gate.bats; }

@test "an ordinary user's staging and write-back pass on NFS" {
  passes SCRATCH_ON=/mnt/nfs PATH=/opt/no-acls:/usr/bin:/usr/sbin setpriv --reuid=60001 --regid=60001 --groups=60003 \
    bats --tap tests/cli/{run,cache,writeback}.bats
}

@test "staging under Slurm, by root's daemons, passes on NFS" {
  passes CLUSTER_ON_NFS=1 bats --tap tests/slurm/staging.bats
}
