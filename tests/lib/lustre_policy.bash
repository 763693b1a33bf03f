# The set-up of the suites on Lustre's catalog and policies. The policies are in ./site.conf.

# shellcheck source=tests/lib/lustre_hsm.bash
source "${BASH_SOURCE[0]%/*}/lustre_hsm.bash"
export LC_ALL=C

# catalogue: configures $TREE with no archive.
catalogue() {
  chown -R root: "$T"
  millrace init "$TREE" >/dev/null 2>&1
}

# policies [INCLUDE...] <TEXT
policies() {
  local name
  grep -q '^policy' home/millrace.conf || configure "policy { file = $T/site.conf }"
  {
    for name in "$@"; do echo "%include \"includes/$name.inc\""; done
    cat
  } >site.conf
}

# listed TEST...: what the catalog has that passes, on one line.
listed() { millrace find "$@" -printf '%P\n' | xargs; }

# due POLICY [OPTION...]: what a dry run would act on, sorted, on one line.
due() {
  local paths
  paths=$(millrace policy run -q --dry-run "$@") || return
  sort <<<"${paths//"$TREE/"/}" | xargs
}

# outcome POLICY [OPTION...]: runs it, and prints how many were done, passed over and failed.
outcome() { millrace policy run -q --json "$@" | jq -r '"\(.done) \(.skipped) \(.failed)"'; }

# posix_copytool ID: serves that archive id from ./posix.
posix_copytool() {
  mkdir -p posix
  spawn copytool lhsmtool_millrace --hsm-root "$T/posix" --archive "$1" "$LUSTRE2"
}
