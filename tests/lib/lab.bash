# The set-up of millrace-lab's suites. Each file has a cache of its own, and each test its clusters.

# shellcheck source=tests/lib/common.bash
source "${BASH_SOURCE[0]%/*}/common.bash"

setup_file() {
  make_top
  install -m 755 "$MILLRACE_BUILD"/millrace-lab{,-agent} "$TOP/bin"
  export MILLRACE_LAB_CACHE=${MILLRACE_TEST_LAB_CACHE:-$TOP/cache} MILLRACE_LAB_ACCEL=tcg
  export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@localhost} GIT_CONFIG_GLOBAL=/dev/null
  unset MILLRACE_LAB
}

teardown_file() { remove_tree "$TOP"; }

setup() {
  enter_scratch
  export MILLRACE_LAB_HOME=$T/clusters
}

teardown() {
  local cluster
  for cluster in "$T"/clusters/*/; do
    [[ ! -e $cluster ]] || millrace-lab down -c "$cluster"
  done
  no_sanitizer_reports
}

lab() { millrace-lab "$@" 3>&-; }

# host_lab LINE...: writes lab.yaml, for nodes in namespaces.
host_lab() { printf '%s\n' 'base: host' "$@" >lab.yaml; }

need_qemu() {
  [[ $(uname -m) == x86_64 ]] || skip "guests are x86-64"
  command -v apt-get >/dev/null || skip "Debian's packages are fetched with apt"
  command -v qemu-system-x86_64 >/dev/null || skip "QEMU is not installed"
}

# latest NAME: the folder of that lab file's last run.
latest() { printf '%s\n' results/"$1"/* | tail -n 1; }

# manifest NAME FILTER
manifest() { jq -r "$2" "$(latest "$1")/manifest.json"; }

# built NAME: the kinds of layer that its last run had to make.
built() { manifest "$1" '[.layers[] | select(.built) | .name | sub("-.*"; "")] | join(" ")'; }

# junit NAME: each test case of its last run, as NAME=OUTCOME.
junit() {
  /usr/bin/python3 -c 'import sys, xml.etree.ElementTree as x
print(*(c.get("name") + "=" + (c[0].tag if len(c) else "ok") for c in x.parse(sys.argv[1]).getroot()), sep=",")' \
    "$(latest "$1")/junit.xml"
}

# The processes that work in this test's clusters, which every guest, keeper and warden does.
cluster_processes() { find /proc/[0-9]*/cwd -maxdepth 0 -lname "$T/clusters/*" 2>/dev/null || true; }

nothing_is_left() { equal "$(cluster_processes)$(ls "$T/clusters")" ""; }

# like_nfs NAME: writes NAME.yaml, with the NFS example's cluster and the test on standard input.
like_nfs() { { sed '/^test:/,$d' "$REPO/examples/lab/nfs.yaml" && cat; } >"$1.yaml"; }
