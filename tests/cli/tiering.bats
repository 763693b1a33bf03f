# The feed, the policies and the gate together, under one manager.
# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/scenario

# serve SIZE POLICIES: a manager runs them on a new file system at ./fs, behind a gate.
serve() {
  chown 0:0 "$T"
  mkdir fs
  make_image ext4 image "$1"
  millrace-gate mount "$DEVICE" fs
  start
  configure 'feed { delay = 50ms }'
  configure "${2:-}"
  manager_start
  catch_up
}

# Not by df's percentage, which is rounded up: at 59.5% the policy rightly does nothing.
is_under() {
  local used available
  read -r used available < <(df -B1 --output=used,avail fs | tail -n 1)
  ((100 * used < $1 * (used + available)))
}

states() { millrace find -type f -printf '%f %{state}\n' | xargs; }

@test "twice its capacity is written to a file system, which the policy keeps bringing under its high mark, and read back" {
  need_images ext4
  scenario() {
    local capacity burst=0 written=0
    serve 48M '%include "includes/hsm.inc"
      archive_rules { rule default { condition = true; } }
      archive_trigger { trigger_on = periodic; check_interval = 200ms; }
      release_rules { rule default { condition = true; } }
      release_trigger {
        trigger_on = global_usage; check_interval = 200ms;
        high_threshold_pct = 60%; low_threshold_pct = 10%;
      }'
    capacity=$(df -B1 --output=size fs | tail -n 1)
    # A burst fits between the high mark and a full disk, and only the manager makes room for more.
    while ((written < 2 * capacity)); do
      make_files "plain/$((++burst))" 24 500K
      cp -r "plain/$burst" fs
      written=$((written + 24 * 500 * 1024))
      await 60 is_under 60
    done
    (($(du -sb fs | cut -f 1) >= 2 * capacity))
    for ((; burst > 0; burst--)); do
      diff -r "plain/$burst" "fs/$burst"
      await 60 is_under 60
    done
    equal "$(grep -c ': scanned ' manager.log)" 1
    lacks "$(<manager.log)" cannot
    manager_stop
    is_recoverable_as plain
  }
  is_recoverable_as() { recovered && diff -r -x lost+found "$1" back; }
  sandboxed
}

@test "a backup policy records new, changed, renamed and deleted files with no scan" {
  need_images ext4
  scenario() {
    serve 48M '%include "includes/backup.inc"
      backup_archive_rules { rule default { condition = true; } }
      backup_archive_trigger { trigger_on = periodic; check_interval = 200ms; }'
    is_backed_up() { recovered && same_contents fs back >/dev/null; }
    mkdir -p fs/d/e
    echo data | tee fs/d/{changed,renamed,deleted,private,e/below} >/dev/null
    await 30 is_backed_up
    echo more >>fs/d/changed
    mv fs/d/renamed fs/moved
    mv fs/d/e fs/f
    rm fs/d/deleted
    chmod 600 fs/d/private
    echo new >fs/f/new
    await 30 is_backed_up
    equal "$(grep -c ': scanned ' manager.log)" 1
    manager_stop
  }
  sandboxed
}

@test "the feed follows a release and a restore, restores nothing, and calls only a write dirty" {
  need_images ext4
  scenario() {
    serve 48M
    for name in kept read written; do head -c 1M /dev/urandom >"fs/$name"; done
    millrace archive -q
    millrace release -q fs
    mv fs/kept fs/moved
    catch_up
    equal "$(states)" "moved released read released written released"
    cksum fs/read
    echo more >>fs/written
    catch_up
    equal "$(states)" "moved released read archived written dirty"
    equal "$(stat -c %b fs/moved)" 0
    same_as_fresh_scan
    manager_stop
  }
  sandboxed
}

@test "the manager stops on SIGTERM though a policy's command hangs" {
  need_images ext4
  scenario() {
    serve 48M "define_policy slow {
        default_action = cmd(\"flock $T/running sleep 600\"); scope = all;
        default_lru_sort_attr = none;
      }
      slow_rules { rule default { condition = true; } }
      slow_trigger { trigger_on = periodic; check_interval = 200ms; }"
    touch fs/file
    await 30 test -e running
    manager_stop
  }
  sandboxed
}

@test "a mistake in a policy fails the daemon's check" {
  start
  millraced --check
  configure '%include "includes/hsm.inc"
    release_rules { rule default { condition { sise > 1 } } }'
  refused "sise" millraced --check
}
