load ../lib/catalog
load ../lib/policy
load ../lib/postgres

setup_file() {
  make_top
  ! postgres_bin >/dev/null || postgres_create "$TOP/postgres"
}

teardown_file() {
  postgres_stop
  remove_tree "$TOP"
}

setup() {
  need_postgres
  enter_scratch
  SERVER=$(postgres_database "test$BATS_TEST_NUMBER")
}

use_postgres() { echo "catalog { postgres = \"${1:-$SERVER}\" }" >>"$MILLRACE_HOME/millrace.conf"; }
ask() { postgres_sql "$SERVER" "$1"; }
unit_suite() { MILLRACE_TEST_POSTGRES=$SERVER "$MILLRACE_BUILD/tests/unit/test-$1"; }
answers() {
  millrace find -printf '%p %y %i %n %m %U %s %T@ %C@ %l %{state}\n'
  millrace find -name '*e*' -type f
  millrace du -b
  millrace report --by age --csv
  millrace report --top files --csv
  millrace report --top directories --csv
}

@test "PostgreSQL passes the conformance suite of databases" { unit_suite db; }
@test "and that of the catalog" { unit_suite catalog; }
@test "and that of the queue" { unit_suite queue; }
@test "and that of the record of jobs" { unit_suite ledger; }
@test "and that of the record of nodes and GPUs" { unit_suite annals; }

@test "a catalog moves to PostgreSQL after kill -9 at any step, and then answers the same" {
  make_awkward_tree fs
  millrace init fs --archive "$T/archive" >/dev/null
  millrace archive -q fs
  rm fs/script
  millrace scan -q
  answers >before
  use_postgres
  for command in find scan; do
    run -1 millrace "$command"
    has "$output" "run millrace migrate"
  done

  # While its transaction is open, after the catalog's rows were copied.
  postgres_sql "${SERVER/=millrace/=admin}" "
    CREATE FUNCTION stall() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); END';
    CREATE EVENT TRIGGER stall ON ddl_command_start WHEN TAG IN ('COMMENT') EXECUTE FUNCTION stall()"
  millrace migrate 3>&- &
  await 30 has_row "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
  kill -KILL $!
  wait $! || true
  postgres_sql "${SERVER/=millrace/=admin}" "DROP EVENT TRIGGER stall"
  run -1 millrace find
  # Between its commit and the rename.
  run -137 env MILLRACE_FAULT=kill:1 millrace migrate
  [[ -e home/catalog.db ]]
  diff -a before <(answers)

  touch fs/later
  millrace scan -q
  run -0 millrace migrate
  has "$output" "moved and checked the catalog"
  [[ ! -e home/catalog.db && -e home/catalog.db.moved ]]
  run -0 millrace migrate
  has "$output" "nothing is left"
  rm fs/private
  millrace scan -q
  equal "$(ask "SELECT serial, encode(path, 'escape') FROM millrace_catalog.departures ORDER BY 1" | xargs)" \
    "1|script 2|private"
  FS=$T/fs catalog_is_current
}

has_row() { [[ $(ask "SELECT count(*) FROM ($1) found") != 0 ]]; }

@test "a catalog of version 1 moves, but not while it is in use or over other rows" {
  manage
  sql "$(<"$REPO/tests/data/catalog-1.sql")"
  answers >before
  run -2 millrace migrate
  has "$output" "first name a database"
  use_postgres
  coproc USER { python3 -c 'import sqlite3, sys
db = sqlite3.connect("home/catalog.db"); db.execute("PRAGMA journal_mode = WAL"); db.execute("SELECT * FROM facts")
print(flush=True); sys.stdin.readline()' 3>&-; }
  read -r <&"${USER[0]}"
  run -1 millrace migrate
  has "$output" "is using $T/home/catalog.db; stop the manager"
  echo >&"${USER[1]}"
  wait $!
  equal "$(millrace migrate --json | jq -c '.moved[] | [.name, .rows > 20]')" '["catalog",true]'
  diff -a before <(answers)

  mv home/catalog.db{.moved,}
  sql "DELETE FROM facts"
  run -1 millrace migrate
  has "$output" "PostgreSQL has other rows already"
  diff -a before <(answers)
}

@test "its index of access times gives a limited run the same order" {
  policies </dev/null
  use_postgres
  same_order_with_atime_index
}

@test "a second writer is told who has the catalog, and a killed one holds nothing" {
  manage
  use_postgres
  run -1 millrace find
  has "$output" "nothing is in the catalog in PostgreSQL database test$BATS_TEST_NUMBER at $POSTGRES_DIR yet"
  millrace scan -q
  postgres_sql "$SERVER" "BEGIN; LOCK millrace_catalog.facts; SELECT pg_sleep(60)" 2>/dev/null 3>&- &
  await 30 has_row "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
  millrace scan -q 3>&- &
  await 30 has_row "SELECT FROM pg_locks WHERE NOT granted"
  run -1 millrace scan
  has "$output" "millrace process $! on ${HOSTNAME:0:20}"
  kill -KILL $!
  await 30 has_row "SELECT WHERE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory')"
  ask "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
  millrace scan -q
  ask "COMMENT ON SCHEMA millrace_catalog IS 'millrace format 2'"
  run -1 millrace scan
  has "$output" "a newer millrace wrote it, in format 2"
}

@test "no message shows a password, however badly it is written" {
  manage
  cp home/millrace.conf clean
  socket=${POSTGRES_DIR//\//%2F}
  for server in "$SERVER user=nobody password=hush" "$SERVER password=hush hush" "$SERVER password='hush" \
    "postgresql://nobody:hush@$socket/x" "postgresql://nobody:h@hush@$socket/x" \
    "postgresql://nobody:hush/hush@$socket/x" "postgresql://nobody:hush%zz@$socket/x" \
    "postgres:nobody:hush@$socket" "host=$T password=hush" "$SERVER,password=hush" \
    "host=$T;Password=hush" "$SERVER user= password=hush" "$SERVER dbname= password=hush"; do
    cp clean home/millrace.conf
    use_postgres "$server"
    run -1 millrace scan
    lacks "$output" hush
    [[ ${#lines[@]} == 1 && $output =~ ostgre(s|SQL) ]]
  done
}

@test "no program loads libpq unless it uses PostgreSQL, or libcurl unless it makes a request" {
  for program in "$TOP"/bin/*; do
    lacks "$(objdump -p "$program")" libpq
  done
  manage
  run -0 env LD_DEBUG=files millrace scan
  lacks "$output" libpq
  lacks "$output" libcurl
  use_postgres
  has "$(LD_DEBUG=files millrace migrate 2>&1)" libpq
}
