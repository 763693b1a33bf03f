# The dashboard, in Chromium. tests/slurm/gpu.bats has its pages of jobs and nodes.
# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/queue
load ../lib/api

hostile_site() {
  local markup='<img src=x onerror=document.title=1>'
  mkdir -p "fs/$markup" fs/$'bad\xff/a&b=c#d?e%2F+' fs/mine
  head -c 3M /dev/urandom >"fs/$markup/inside"
  touch fs/$'bad\xff/a&b=c#d?e%2F+/deepest' fs/$'new\nline' fs/$'\xe2\x80\xaegpj.exe' "fs/$(printf 'n%.0s' {1..255})" fs/mine/file
  touch -d '400 days ago' fs/oldest
  give_to_user fs/mine
  printf '%%include "includes/tmpfs.inc"\ncleanup_rules { rule default { condition { size >= 0 } } }\n' >site.conf
  CONFIGURE="policy { file = $T/site.conf }" QUEUE='spare_mover = no' manage
  catch_up
}

@test "root goes through every page by keyboard, past hostile names, and sees the queue change" {
  scenario() {
    hostile_site
    mover_start mover
    millrace archive -q fs
    kill "$MOVER"
    millrace policy run cleanup --max-count 1
    echo late >fs/late
    browse administrator
  }
  sandboxed
}

@test "a user sees only their own, and is told when the manager has gone" {
  scenario() {
    hostile_site
    RUNNER=user browse user
    MANAGER=$MANAGER browse outage
  }
  sandboxed
}
