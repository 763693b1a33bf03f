# shellcheck disable=SC2317 # Each scenario is called in a sandbox.
load ../lib/failover

setup() {
  need_postgres
  command -v munged >/dev/null || skip "MUNGE is not installed"
  enter_scratch
}

@test "a standby takes over from a manager that is killed, frozen, cut off or stopped" {
  scenario() {
    follows() {
      touch "fs/$1"
      millrace feed --wait >/dev/null
      millrace find -name "$1" | grep -q .
    }
    is_refusing() { [[ $(role_of "$1") == *503 ]]; }
    has_term() { [[ $(postgres_sql "$SERVER" 'SELECT term FROM millrace_election.lease') == "$1" ]]; }
    site_start
    make_files fs/data 60 64K
    pair_start
    # The local socket is a standby's.
    at b millrace jobs
    # This lasts through all the takeovers.
    { cat home/millrace.conf && echo 'mover { bandwidth = 160K }'; } >mover.conf
    millraced -c mover.conf --name slow mover 2>>manager.log &
    await 30 sh -c "millrace queue --json | jq -e '.movers[] | select(.name == \"slow\")' >/dev/null"
    millrace archive -q fs/data &
    archiving=$!
    await 30 sh -c 'millrace queue --json | jq -e ".rates.archive.bytes > 0" >/dev/null'

    kill -KILL "$(<a.pid)"
    in_time millrace jobs
    is_active b
    follows killed
    manager_on a
    await 30 stands_by a b

    kill -STOP "$(<b.pid)"
    in_time at b millrace jobs
    follows frozen
    # This request waits in its socket, and is the first thing that it sees.
    at b curl -sv -w '%{http_code}' --unix-socket /run/millrace/manager.sock http://x/v1/ping >woken 2>sent &
    await 30 grep -q '^> GET' sent
    kill -CONT "$(<b.pid)"
    wait $! || true
    lacks "$(<woken)" 200
    await 30 stands_by b a

    cut_off a
    in_time millrace jobs
    is_active a && false
    # It has no socket while it starts again.
    await 30 is_refusing a
    follows cut
    # The server drops a silent host's connections, and so its locks.
    await 30 sh -c "! ss -Htn state established 'sport = 5432' | grep -q $(address_of a)"
    rejoin a
    await 30 stands_by a b

    wait "$archiving"
    equal "$(at b millrace state --json fs/data/* | jq -r '[.files[].state] | unique | join(" ")')" archived
    ARCHIVE_URL=archive recovered
    same_trees fs/data back/data

    kill "$(<b.pid)"
    # Sooner than the lease could run out.
    await 4 has_term 5
    await 30 is_active a
    has_term 5
    lacks "$(cat manager.log; ps -eo args)" hush
    kill "$(<a.pid)"
    await 30 test ! -e "/proc/$(<a.pid)"
  }
  sandboxed
}

@test "managers ride out PostgreSQL's absence, and never are two active" {
  scenario() {
    site_start
    pair_start
    postgres_stop fast
    postgres_start
    in_time millrace jobs
    postgres_stop immediate
    await 30 grep -q "starting again as a standby" a.log
    await 30 sh -c "tail -n 1 a.log | grep -q 'is waiting for PostgreSQL'"
    has "$(role_of a)" "the manager on a is waiting for PostgreSQL"
    has "$(role_of b)" 503
    postgres_start
    in_time millrace jobs
    is_active a
    await 30 stands_by b a
    equal "$(<"/proc/$(<a.pid)/comm")" millraced
    has "$(at a curl -s --unix-socket /run/millrace/manager.sock 'http://x/v1/jobs?term=1')" \
      "made for another manager"
  }
  sandboxed
}

@test "a new manager keeps the policies' times and audit log, on a site without Slurm" {
  scenario() {
    purged() { jq -r '.path // empty' shared/catalog.db.archives/policy/audit.log | sed 's|.*/||' | uniq | xargs; }
    site_start
    touch fs/daily1
    for policy in daily:1d often:1s; do
      name=${policy%:*}
      configure "define_policy $name { scope { name == \"$name*\" } default_action = common.unlink; }
        ${name}_rules { rule default { condition = true; } }
        ${name}_trigger { trigger_on = periodic; check_interval = ${policy#*:}; }"
    done
    configure 'slurm { user = none }'
    pair_start
    await 30 grep -q 'daily: ' a.log
    touch fs/daily2
    millrace feed --wait >/dev/null
    kill "$(<a.pid)"
    await 30 is_active b
    touch fs/often1
    millrace feed --wait >/dev/null
    await 30 grep -q 'often: ' b.log
    equal "$(ls fs)" daily2
    equal "$(purged)" "daily1 often1"
    [[ ! -e a/catalog.db.archives/policy && ! -e b/catalog.db.archives/policy ]]
  }
  sandboxed
}

@test "a manager's host stands for Slurm, unless the site says that it has none" {
  mkdir fs slurm
  echo data >fs/file
  export SLURM_CONF=$T/slurm/slurm.conf
  millrace init fs --archive "$T/archive" >/dev/null
  millrace archive -q
  configure "manager { host = 127.0.0.1 } slurm { commands = $T/slurm }"
  refused "if the site has no Slurm, set slurm { user = none }" millrace release --stubs fs/file
  configure 'slurm { user = none }'
  touch slurm/burst_buffer.lua
  refused "so nothing is freed" millrace release --stubs fs/file
  [[ ! -L fs/file ]]
  rm slurm/burst_buffer.lua
  millrace release --stubs fs/file
  [[ -L fs/file ]]
}

@test "waiting requests move to PostgreSQL, but not while their manager runs" {
  scenario() {
    make_files fs/data 20 1K
    start
    configure 'queue { spare_mover = no }'
    manager_start
    millrace archive -q --no-wait fs/data
    await 30 sh -c 'millrace queue --json | jq -e ".depth >= 20" >/dev/null'
    postgres_create "$T/postgres"
    configure "catalog { postgres = \"$(postgres_database site)\" }"
    refused "process $MANAGER is using" millrace migrate
    manager_stop
    refused "run millrace migrate" millraced manager
    equal "$(millrace migrate --json | jq -r '[.moved[].name] | join(",")')" \
      "record of jobs,record of nodes and GPUs,queue,catalog"
    manager_start
    millraced mover 2>>manager.log &
    await 30 sh -c 'millrace queue --json | jq -e ".tickets == 0" >/dev/null'
    equal "$(millrace find -type f -state archived | wc -l)" 20
    manager_stop
  }
  sandboxed
}

@test "two managers on SQLite, and a bad list of hosts, are refused" {
  mkdir home
  echo 'manager { host = a, b }' >home/millrace.conf
  run -2 millraced --check
  has "$output" "two managers on SQLite would both be active"
  for hosts in 'a b' 'a,' ',a' 'a,b,c,d,e'; do
    echo "manager { host = $hosts }" >home/millrace.conf
    run -2 millraced --check
    has "$output" "takes up to 4 names, with commas between them"
  done
}
