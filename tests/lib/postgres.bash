# A PostgreSQL server of the test's own, on a private socket, with all its files in $POSTGRES_DIR.
# Everyone is the role millrace, which is no superuser and needs no password on that socket.

postgres_bin() {
  local initdb
  initdb=$(compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1)
  [[ $initdb ]] || initdb=$(command -v initdb) || return
  echo "${initdb%/*}"
}

need_postgres() { postgres_bin >/dev/null || skip "PostgreSQL's server is not installed"; }

# The server refuses to run as root, and wants a user with a name.
postgres_run() {
  local become=()
  ((EUID != 0)) || become=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
  env -C / "${become[@]}" "$(postgres_bin)/$1" "${@:2}" 3>&-
}

# postgres_create DIR [SETTING...]: makes and starts one. Settings are lines of postgresql.conf.
# It does not sync, unless they say fsync=on.
postgres_create() {
  export POSTGRES_DIR=$1
  mkdir -m 755 "$POSTGRES_DIR"
  ((EUID != 0)) || chown nobody "$POSTGRES_DIR"
  postgres_run initdb -D "$POSTGRES_DIR/data" -U admin -A trust --no-sync --no-locale -E UTF8 >/dev/null
  printf '%s\n' "listen_addresses=''" "unix_socket_directories='$POSTGRES_DIR'" port=5432 fsync=off \
    "${@:2}" >>"$POSTGRES_DIR/data/postgresql.conf"
  echo 'local all all trust' >"$POSTGRES_DIR/data/pg_hba.conf"
  echo 'host all millrace samenet scram-sha-256' >>"$POSTGRES_DIR/data/pg_hba.conf"
  postgres_start
  postgres_admin 'CREATE ROLE millrace LOGIN'
}

postgres_start() { postgres_run pg_ctl -s -w -D "$POSTGRES_DIR/data" -l "$POSTGRES_DIR/log" start; }

# postgres_stop [fast|immediate]
postgres_stop() {
  [[ ! -e ${POSTGRES_DIR:-/nowhere}/data/postmaster.pid ]] ||
    postgres_run pg_ctl -s -w -D "$POSTGRES_DIR/data" -m "${1:-immediate}" stop
}

# postgres_sql CONNECTION STATEMENTS: prints the rows, with | between columns.
postgres_sql() { "$(postgres_bin)/psql" -XqAt -v ON_ERROR_STOP=1 -d "$1" -c "$2"; }
postgres_admin() { postgres_sql "host=$POSTGRES_DIR port=5432 user=admin dbname=postgres" "$1"; }

# postgres_database NAME: makes one, and prints the value for catalog { postgres }.
postgres_database() {
  postgres_admin "CREATE DATABASE $1 OWNER millrace" &&
    echo "host=$POSTGRES_DIR port=5432 user=millrace dbname=$1"
}
