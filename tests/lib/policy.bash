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

# ages_apart COUNT: makes fs/001 and so on, each last used a second after the one before.
ages_apart() {
  python3 -c 'import os, sys
for i in range(1, int(sys.argv[1]) + 1):
    open(f"fs/{i:03}", "x").close()
    os.utime(f"fs/{i:03}", (10**9 + i,) * 2)' "$1"
}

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

# Of 900 files the youngest 500 share one atime, and a tenth were written after they were last read.
same_order_with_atime_index() {
  local rule whole
  cleanup_when 'last_access > 1d'
  python3 - <<'END'
import os, random, time
draw, base = random.Random(1), int(time.time()) - 900000
for i in range(900):
    atime = base + (draw.randrange(300) if i < 400 else 300)
    name = f"fs/{draw.getrandbits(40):010x}"
    open(name, "x").close()
    os.utime(name, (atime, atime + draw.randrange(400) * (i % 10 == 0)))
END
  millrace scan -q
  equal "$(millrace policy run cleanup --max-count 1 --json | jq .done)" 1
  for rule in 'last_access > 1d' 'name == "*[0-7]"'; do
    cleanup_when "$rule"
    whole=$(due cleanup)
    ((${#whole} > 4000))
    equal "$(due cleanup --max-count 1000)" "$whole"
    equal "$(due cleanup --max-count 300)" "${whole:0:300 * 11 - 1}"
  done
}
