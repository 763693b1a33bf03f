# The catalog on PostgreSQL beside the same on SQLite, with the server on this machine's socket and
# syncing as usual. BENCH_ROUNDS (3) and BENCH_PROJECTS (40, of 5,001 entries each) set its length.

# shellcheck source=tests/lib/postgres.bash
source "$REPO/tests/lib/postgres.bash"
"$REPO/scripts/install-packages" postgres
trap 'postgres_stop; rm -rf --one-file-system "$SCRATCH"' EXIT
postgres_create "$SCRATCH/postgres" fsync=on shared_buffers=1GB max_wal_size=4GB
python3 "$REPO/bench/catalog_tree.py" tree "${BENCH_PROJECTS:-40}"
entries=$(find tree -printf . | wc -c)

# step NAME ARGUMENT...: samples a command's seconds and peak MB, and keeps what it printed.
step() {
  /usr/bin/time -o usage -f '%e %M' millrace "${@:2}" >"$1.out"
  sample "$1" "$(cut -d ' ' -f 1 usage)"
  sample "$1-mb" "$(awk '{ print $2 / 1000 }' usage)" 2>/dev/null
}

# measure KIND
measure() {
  step "first_scan-$1" scan --json
  grep -q "\"added\": $entries," "first_scan-$1.out"
  step "rescan-$1" scan --json
  step "list_all-$1" find -printf '%i %s %U %T@ %p\n'
  step "search-$1" find -type f -uid 70007 -size +4M
}

use_database() {
  echo "filesystem { path = $SCRATCH/tree } catalog { postgres = \"$(postgres_database "$1")\" }" >home/millrace.conf
}

for ((round = 0; round < ${BENCH_ROUNDS:-3}; round++)); do
  rm -rf home
  millrace init tree >/dev/null
  sync
  measure sqlite
  use_database moved
  step migrate migrate
  postgres_admin "DROP DATABASE moved"
  use_database scanned
  sync
  measure postgres
  cmp list_all-{sqlite,postgres}.out >&2
  cmp search-{sqlite,postgres}.out >&2
  bytes=$(postgres_admin "SELECT pg_database_size('scanned')")
  postgres_admin "DROP DATABASE scanned"
done

figure entries "$entries"
for name in first_scan rescan list_all search; do
  figure "${name}_seconds_sqlite" "$(median "$name-sqlite")"
  figure "${name}_seconds_postgres" "$(median "$name-postgres")"
  figure "${name}_time_vs_sqlite" "$(median "$name-postgres") / $(median "$name-sqlite")"
done
figure migrate_entries_per_second "$entries / $(median migrate)"
figure migrate_peak_mb "$(median migrate-mb)"
figure peak_mb_postgres "$(sort -g samples-*-postgres-mb | tail -n 1)"
figure bytes_per_entry_postgres "$bytes / $entries"
