# What the suites of the policies share. The tree is ./fs, and the policies are in ./site.conf.

# shellcheck source=tests/lib/archive.bash
source "${BASH_SOURCE[0]%/*}/archive.bash"
export LC_ALL=C

# policies [INCLUDE...] <TEXT: makes that the site's policies, and configures the tree if need be.
policies() {
  local name
  FS=$T/fs
  mkdir -p fs
  [[ -e home/millrace.conf ]] || millrace init fs >/dev/null 2>&1
  grep -q '^policy' home/millrace.conf || echo "policy { file = $T/site.conf }" >>home/millrace.conf
  {
    for name in "$@"; do echo "%include \"includes/$name.inc\""; done
    cat
  } >site.conf
}

# cleanup_when CONDITION [TEXT]
cleanup_when() { policies tmpfs <<<"cleanup_rules { rule default { condition { $1 } } } ${2:-}"; }

# aged DAYS FILE...: makes them if need be, last used that long ago.
aged() { touch -d "$1 days ago" "${@:2}"; }

# due POLICY [OPTION...]: what a dry run would act on, in its order, on one line.
due() {
  local paths
  paths=$(millrace policy run -q --dry-run "$@") || return
  paths=${paths//"$FS/"/}
  echo "${paths//$'\n'/ }"
}

# totals POLICY FIELD...: runs it, and prints those.
totals() { millrace policy run "$1" --json | jq -r --args '[.[$ARGS.positional[]]] | join(" ")' "${@:2}"; }

audit() { jq -r "$1" home/catalog.db.archives/policy/audit.log; }
left() (cd fs && find . -mindepth 1 ! -type d -printf '%P\n' | sort | xargs)
