# What the suites of the catalog's commands share.

# shellcheck source=tests/lib/cli.bash
source "${BASH_SOURCE[0]%/*}/cli.bash"
export LC_ALL=C

# manage: makes ./fs, with its path in $FS, the managed file system.
manage() {
  FS=$T/fs
  mkdir -p "$FS"
  millrace init "$FS" >/dev/null 2>&1
}

# scanned FIELD...: scans, and prints those totals.
scanned() { millrace scan --json | jq -r --args '[.[$ARGS.positional[]]] | join(" ")' "$@"; }

# like_find ARGUMENT..., like_du ARGUMENT...: the same lines as the GNU tool's, in any order.
like_find() { like_gnu find "$@"; }
like_du() { like_gnu du "$@"; }
like_gnu() {
  "$@" >"$T/theirs"
  millrace "$@" >"$T/ours"
  diff -a <(sort "$T/theirs") <(sort "$T/ours") || ! echo "for: $*"
}

catalog_is_current() { like_find "$FS" -printf '%p %y %i %n %m %U %s %T@ %C@ %l\n'; }

# sql STATEMENTS: runs them on the catalog's file.
sql() {
  python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])' \
    "$MILLRACE_HOME/catalog.db" "$1"
}
