# shellcheck disable=SC2317 # Scenarios are called in the sandbox.
load ../lib/scenario

# follow TYPE [DIR]: a manager follows a new file system at ./fs, or DIR in it.
follow() {
  mount_image "$1" 300M fs
  mkdir -p "${2:-fs}"
  millrace init "${2:-fs}" --archive ark >/dev/null
  configure 'feed { delay = 30ms }'
  manager_start
  catch_up
  equal "$(feed_field source)" fanotify
}

listed() { millrace find "$@" -printf '%P\n' | xargs; }
lists() { [[ $(listed "${@:2}") == "$1" ]]; }
scans() { grep -c ': scanned ' manager.log; }
has_waiting() { (($(feed_field waiting) > 0)); }
marks() { cat /proc/"$MANAGER"/fdinfo/* 2>/dev/null | grep -c '^fanotify sdev' || true; }

# It is idle if it takes no turn while it looks for changes ten times.
is_idle() {
  local turns
  turns=$(feed_field turns)
  sleep 0.3
  feed_says turns "$turns"
}

# churned TYPE SEED
churned() {
  local churn=(python3 "$REPO/tests/lib/churn.py") places=(fs/tree fs/tree fs/tree fs/outside)
  follow "$1" fs/tree
  mkdir fs/outside
  for round in 1 2; do
    "${churn[@]}" "$2$round" 1500 "${places[@]}"
    catch_up
    same_as_fresh_scan
  done
  equal "$(scans)" 1
  (($(millrace find -links +1 -type f | wc -l) > 0))

  "${churn[@]}" "${2}3" 2500 "${places[@]}" &
  local churner=$!
  sleep 0.2
  manager_kill
  manager_start
  millrace scan -q fs/tree
  wait "$churner"
  catch_up
  same_as_fresh_scan
  lacks "$(<manager.log)" cannot
  manager_stop
}

@test "after random changes, a kill -9 and another's scan, the catalog of ext4 equals a fresh scan" {
  need_images ext4
  scenario() { churned ext4 "${FEED_SEED:-1}"; }
  sandboxed
}

@test "and so does that of XFS" {
  need_images xfs
  scenario() { churned xfs "${FEED_SEED:-2}"; }
  sandboxed
}

@test "and that of btrfs" {
  need_images btrfs
  scenario() { churned btrfs "${FEED_SEED:-3}"; }
  sandboxed
}

@test "new, changed, renamed and deleted files reach the catalog with no scan, and no Slurm" {
  need_images ext4
  scenario() {
    follow ext4
    mkdir fs/d
    echo data | tee fs/d/{same,changed,mapped,renamed,deleted} >/dev/null
    millrace archive -q
    echo more >>fs/d/changed
    python3 -c 'import mmap; f = open("fs/d/mapped", "r+b"); mmap.mmap(f.fileno(), 0)[0] = 0'
    mv fs/d/renamed fs/d/moved
    rm fs/d/deleted
    mv fs/d fs/e
    touch fs/new
    await 10 lists new -type f -state new
    await 10 lists "e/changed e/mapped" -type f -state dirty
    equal "$(listed -type f -state archived)" "e/moved e/same"
    equal "$(scans)" 1
    has "$(millrace feed)" "live, by fanotify"
    (($(feed_field behind_ms) < 5000))
    manager_stop
    equal "$(sed '/listening\|following\|scanned\|without Slurm/d' manager.log)" ""
    refused "nothing follows the file system" millrace feed
    millrace feed --wait >waited &
    local waiter=$!
    sleep 1
    manager_start
    wait "$waiter"
    has "$(<waited)" "live, by fanotify"
    manager_stop
  }
  sandboxed
}

@test "an overflow is followed by a scan" {
  need_images ext4
  (($(</proc/sys/fs/fanotify/max_queued_events) < 20000)) || skip "the kernel's queue is too long"
  scenario() {
    follow ext4
    touch fs/deleted
    catch_up
    kill -STOP "$MANAGER"
    python3 -c 'import os
for i in range(20000): os.mknod(f"fs/{i}"); os.unlink(f"fs/{i}")'
    mv fs/deleted fs/unheard-of
    kill -CONT "$MANAGER"
    catch_up
    equal "$(listed -type f)" unheard-of
    equal "$(feed_field overflows) $(scans)" "1 2"
    manager_stop
  }
  sandboxed
}

@test "millrace's own files inside the tree cause no loop, and are left out" {
  need_images ext4
  scenario() {
    mount_image ext4 300M fs
    mkdir home
    configure "catalog { file = $T/fs/state/catalog.db }"
    millrace init fs --archive fs/ark >/dev/null
    configure 'feed { delay = 30ms; follow_reads = yes }'
    manager_start
    echo data >fs/file
    touch -a -d 2001-01-01 fs/file
    millrace archive -q
    catch_up
    await 10 is_idle
    equal "$(listed -type f)" file
    equal "$(listed -type f -atime +1)" file
    cat fs/file
    await 10 lists "" -type f -atime +1
    manager_stop
  }
  sandboxed
}

@test "changes wait while another writes the catalog or its disk is full, and none is lost" {
  need_images ext4
  scenario() {
    mkdir home
    mount -t tmpfs -o size=2m,mode=755 none home
    follow ext4
    {
      flock 4
      touch fs/held
      sleep 0.3
      await 30 has_waiting
      millrace feed --json >status
    } 4<home/catalog.db.lock
    jq -e '.waiting > 0 and .behind_ms >= 300 and .live' status
    await 10 lists held -type f
    await 10 is_idle
    refused "No space left" cp /dev/zero home/filler
    touch fs/late
    refused "the catalog" millrace feed --wait
    equal "$(feed_field live)" false
    rm home/filler
    catch_up
    equal "$(listed -type f) $(scans)" "held late 1"
    rm home/catalog.db*
    touch fs/later
    catch_up
    equal "$(listed -type f 2>&1)" "held late later"
    manager_stop
  }
  sandboxed
}

@test "a file system can be unmounted, is not then taken for empty, and is followed when it is back" {
  need_images ext4
  scenario() {
    mount -t tmpfs none "$(mktemp -d "$T/below.XXX")"
    cd below.*
    follow ext4
    touch fs/precious
    catch_up
    await 5 umount fs
    refused "Is its file system mounted?" millrace feed --wait
    equal "$(listed -type f) $(marks)" "precious 0"
    mount "$DEVICE" fs
    touch fs/second
    catch_up
    equal "$(listed -type f) $(marks)" "precious second 1"
    kill -STOP "$MANAGER"
    umount -l fs
    mount "$DEVICE" fs
    touch fs/third
    kill -CONT "$MANAGER"
    catch_up
    equal "$(listed -type f) $(marks)" "precious second third 1"
    manager_stop
  }
  sandboxed
}

@test "a network file system is scanned on schedule, which finds another client's changes" {
  scenario() {
    mkdir brick one two
    slow_fs_serve "$T/brick" 0
    slow_fs_mount "$T/one"
    slow_fs_mount "$T/two"
    millrace init one >/dev/null
    configure 'feed { delay = 30ms; scan_interval = 200ms }'
    manager_start
    catch_up
    equal "$(feed_field source) $(feed_field live)" "scans false"
    mkdir -p two/a/b
    touch two/a/b/file
    await 20 lists a/b/file -type f
    mv two/a two/c
    await 20 lists c/b/file -type f
    manager_stop
  }
  sandboxed
}

@test "the system's own disk gets no mark, nor does any without root, and both are scanned" {
  scenario() {
    # In place of the machine's, so that even a fault marks nothing of that.
    mkdir fs
    mount -t tmpfs -o mode=755 none fs
    mount --bind fs /tmp
    millrace init fs >/dev/null
    manager_start
    touch fs/file
    catch_up
    equal "$(listed -type f) $(marks)" "file 0"
    has "$(millrace feed)" "follow_system_disk"
    manager_stop
    configure 'feed { follow_system_disk = yes }'
    chown -R "$USER_ID" home
    export RUNNER=user_exec
    manager_start
    await 10 feed_says reason "fanotify needs root"
    manager_stop
  }
  sandboxed
}
