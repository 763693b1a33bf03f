# Two manager hosts, a and b, each with its own network, name, /run and $MILLRACE_HOME/local. A bridge
# joins them to the sandbox, which has PostgreSQL, MUNGE and the clients. Only inside a scenario.

# shellcheck source=tests/lib/scenario.bash
source "${BASH_SOURCE[0]%/*}/scenario.bash"
# shellcheck source=tests/lib/postgres.bash
source "${BASH_SOURCE[0]%/*}/postgres.bash"

address_of() { case $1 in a) echo 10.77.0.2 ;; b) echo 10.77.0.3 ;; esac }

# at HOST COMMAND...
at() { nsenter --target "$(<"$T/$1.host")" --net --mount --uts --wd="$T" "${@:2}"; }

host_boot() {
  local address
  address=$(address_of "$1")
  mkdir "$1"
  unshare --net --mount --uts sh -c "hostname $1; mount -t tmpfs -o mode=755 run /run
    mount --bind $1 home/local; echo \$\$ >$1.host; exec sleep infinity" &
  await 30 test -s "$1.host"
  ip link add "to-$1" type veth peer name wire address "02:00:00:00:00:0$1" netns "$(<"$1.host")"
  ip link set "to-$1" master switch up
  at "$1" sh -c "ip address add $address/24 dev wire; ip link set wire up; ip link set lo up"
  # Else a host that is cut off would soon be reported as unreachable, instead of being silent.
  ip neighbour replace "$address" lladdr "02:00:00:00:00:0$1" dev switch nud permanent
}

cut_off() { ip link set "to-$1" nomaster; }
rejoin() { ip link set "to-$1" master switch; }

site_start() {
  ip link add switch address 02:00:00:00:00:01 type bridge
  ip address add 10.77.0.1/24 dev switch
  ip link set switch up
  postgres_create "$T/postgres" "listen_addresses='10.77.0.1'"
  SERVER=$(postgres_database site)
  export SERVER
  postgres_admin "ALTER ROLE millrace PASSWORD 'hush'"
  mkdir -p fs home/local munge
  (umask 077 && echo '*:*:*:*:hush' >pgpass && head -c 128 /dev/urandom >munge/key)
  munged --foreground --force --socket="$T/munge/socket" --key-file="$T/munge/key" \
    --pid-file=/run/munged.pid --seed-file=/run/munged.seed 2>munge/log &
  millrace init fs --archive "$T/archive" --set pack_size=128K >/dev/null
  configure "catalog {
      postgres = \"host=10.77.0.1 port=5432 user=millrace dbname=site passfile=$T/pgpass\"
      file = $T/home/local/catalog.db; shared_directory = $T/shared
    }
    manager {
      host = $(address_of a), $(address_of b); listen = 0.0.0.0
      socket = /run/millrace/manager.sock; state_directory = $T/home/local/manager
    }
    munge { socket = $T/munge/socket }"
  host_boot a
  host_boot b
  await 30 test -S munge/socket
}

# manager_on HOST: starts one, with its id in HOST.pid. All log to manager.log, too.
manager_on() {
  at "$1" sh -c "echo \$\$ >$1.pid; exec millraced manager" 2> >(tee -a "$1.log" | sed -u "s/^/$1: /" >>manager.log) || true &
  await 30 role_of "$1" >/dev/null
}

# role_of HOST: the status and the answer of its own socket.
role_of() { at "$1" curl -sS -m 5 -w '%{http_code}' --unix-socket /run/millrace/manager.sock http://x/v1/ping; }
is_active() { [[ $(role_of "$1") == *200 ]]; }
# stands_by HOST OTHER
stands_by() { [[ $(role_of "$1") == *"on $1 is a standby for the one on $2"*503 ]]; }

pair_start() {
  manager_on a
  await 30 is_active a
  manager_on b
  await 30 stands_by b a
}

# in_time COMMAND...: it succeeds, within the ten seconds that a takeover may last.
in_time() {
  local start=${EPOCHREALTIME/./} ms
  "$@"
  ms=$(((${EPOCHREALTIME/./} - start) / 1000))
  echo "$ms ms: $*"
  ((ms < 10000))
}
