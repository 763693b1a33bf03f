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
    site_start
    pair_start
    # The local socket is a standby's.
    at b millrace jobs

    kill -KILL "$(<a.pid)"
    in_time millrace jobs
    is_active b
    follows killed
    manager_on a
    await 30 stands_by a b

    kill -STOP "$(<b.pid)"
    in_time at b millrace jobs
    follows frozen
    role_of b >woken &
    kill -CONT "$(<b.pid)"
    wait $! || true
    lacks "$(<woken)" 200
    await 30 stands_by b a

    cut_off a
    in_time millrace jobs
    has "$(role_of a)" 503
    follows cut
    rejoin a
    await 30 stands_by a b

    kill "$(<b.pid)"
    await 4 is_active a
    equal "$(postgres_sql "$SERVER" 'SELECT term FROM millrace_election.lease')" 5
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
