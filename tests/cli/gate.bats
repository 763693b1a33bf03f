# Released files come back when they are used, whatever dies.
# shellcheck disable=SC2317 # `gated` calls the scenarios that the tests define.
load ../lib/gate

every_way() {
  for way in $(gate_tool ways); do put "$way" 70001; done
  cp /bin/echo fs/program
  put view 5000
  release_all
  for file in fs/*; do is_empty_shell "$file"; done
  equal "$(fs/program runs)" runs
  mkdir read-only
  mount --bind -o ro fs read-only
  cmp plain/view read-only/view
  gate_tool try fs plain
  equal "$(gate_log)" ""
}

@test "no way of reading or changing a released file meets zeros, on ext4" {
  scenario() { every_way; }
  gated ext4
}

@test "no way of reading or changing a released file meets zeros, on XFS" {
  scenario() { every_way; }
  gated xfs
}

@test "no way of reading or changing a released file meets zeros, on btrfs" {
  scenario() { every_way; }
  gated btrfs
}

@test "a gate that holds only opens notices a truncation afterwards, and refuses with EPERM" {
  scenario() {
    every_way
    put cut 9000
    release_all
    gate_tool truncate fs/cut 100
    has_marker fs/cut
    truncate -s 100 plain/cut
    millrace archive -q
    recovered
    cmp plain/cut back/cut
    millrace release -q fs/cut
    mv ark/packs gone
    fails "Operation not permitted" cat fs/cut
  }
  gated ext4 --open-only
}

@test "a corrupt, truncated or missing copy fails the read, and the file stays released" {
  scenario() {
    put large 9M
    release_all
    before=$(stat -c '%s %y' fs/large) pack=$(packs)
    cp "$pack" good
    for harm in "flip $pack 5000000" "truncate -s 1M $pack" "rm $pack"; do
      $harm
      fails "$(refusal)" cat fs/large
      is_empty_shell fs/large
      equal "$(stat -c '%s %y' fs/large)" "$before"
      cp good "$pack"
    done
    has "$(gate_log)" "fails its checksum"
    is_intact large
  }
  gated ext4
}

@test "many readers cause one restore, and do not hold up another file's" {
  slow_store
  scenario() {
    put one 100K
    put emptied 100
    release_all
    touch stall
    for _ in {1..20}; do is_intact one & readers+=($!); done
    await 20 has_gets 1
    put fresh 10
    is_intact fresh
    cat fs/emptied >/dev/null &
    await 20 has_gets 2
    rm stall
    for pid in "${readers[@]}"; do wait "$pid"; done
    equal "$(gets)" 2
  }
  gated ext4
}

@test "readers get their data or an error when a mover, the gate or its keeper is killed" {
  slow_store
  has_replaced() { [[ $($1) && $($1) != "$2" ]]; }
  scenario() {
    for name in mover gate keeper later; do put "$name" 100K; done
    release_all
    why=$(refusal)
    for victim in mover gate keeper; do
      : >gets
      touch stall
      is_intact "$victim" 2>said &
      reader=$!
      await 20 has_gets 1
      keeper=$(keeper_pid)
      # shellcheck disable=SC2046 # There may be several.
      kill -9 $(if [[ $victim == mover ]]; then mover_pids; else "${victim}_pid"; fi)
      [[ $victim == mover ]] || await 20 has_replaced keeper_pid "$keeper"
      rm stall
      wait "$reader" || { [[ $victim != mover ]] && has "$(<said)" "$why"; }
      is_intact "$victim"
    done
    kill "$(gate_pid)" "$(keeper_pid)"
    is_intact later
  }
  gated ext4
}

@test "released files are guarded after a new mount, and the gate goes with the last one" {
  scenario() {
    put deep/er/file 5000
    put other 5000
    release_all
    unmount
    millrace-gate -o nosuid,noatime mount "$DEVICE" fs
    has "$(findmnt -no OPTIONS fs)" nosuid,noatime
    mkdir second
    millrace-gate mount "$DEVICE" second
    millrace-gate mount "$DEVICE" second
    equal "$(gate_pid | wc -l) $(findmnt -n "$DEVICE" | wc -l)" "1 2"
    umount fs
    cmp plain/deep/er/file second/deep/er/file
    exec 7<second
    umount -l second
    cmp plain/other /proc/self/fd/7/other
    exec 7<&-
    await 10 no_gate
  }
  gated xfs
}

@test "released files come back after XFS is mounted with inode32" {
  scenario() {
    put file 5000
    release_all
    unmount
    millrace-gate -o inode32 mount "$DEVICE" fs
    is_intact file
  }
  gated xfs
}

@test "the gate keeps to its device when the link to that comes to lead to a clone" {
  scenario() {
    put file 5000
    release_all
    unmount
    original=$DEVICE
    make_image ext4 images/clone
    dd if=images/disk of="$DEVICE" bs=1M count=40 conv=fsync status=none
    ln -s "$original" label
    millrace-gate mount label fs
    ln -sf "$DEVICE" label
    is_intact file
  }
  gated ext4
}

@test "a gate that starts during a release or a restore misses no file, and stops neither" {
  slow_store
  SETTINGS+=("confirm_command=sh $T/confirm")
  echo "cd '$T'; touch asked; while [ -e stall ]; do sleep 0.02; done" >confirm
  kill_gate() { kill -STOP "$(keeper_pid)" && kill -9 "$(gate_pid)" "$(keeper_pid)" && await 10 no_gate; }
  scenario() {
    put read 5000
    put restored 5000
    millrace archive -q
    rm -f asked
    touch stall
    millrace release -q fs &
    await 20 test -e asked
    kill_gate
    millrace-gate mount "$DEVICE" fs
    rm stall
    wait $!
    is_intact read

    kill_gate
    : >gets
    touch stall
    timeout 60 millrace restore -q fs &
    await 20 has_gets 1
    millrace-gate mount "$DEVICE" fs
    rm stall
    wait $!
    is_intact restored
  }
  gated ext4
}

@test "under a service manager, the store holds readers until the gate is back" {
  scenario() {
    put file 5000
    release_all
    unmount
    gate_tool service millrace-gate --foreground mount "$DEVICE" fs &
    service=$!
    await 20 test -e ready
    # The mover that it is starting has its name at first.
    kill -9 "$(gate_pid | head -n 1)"
    await 10 no_gate
    is_intact file &
    reader=$!
    is_held() { grep -qs fanotify "/proc/$(pgrep -P "$reader" || echo "$reader")/wchan"; }
    await 10 is_held
    has_marker fs/file
    touch again
    wait "$reader"
    # The gate closes the reader's file just after it has answered.
    await 10 umount fs
    wait "$service"
  }
  gated ext4
}

@test "a directory that is read in order is restored ahead, a pack at a time" {
  slow_store
  scenario() {
    make_files plain/first 40 4K
    make_files plain/elsewhere 2 4K
    cp -r plain/* fs
    millrace archive -q
    for i in {1..9}; do put "first/later$i" 4K; done
    release_all
    for i in 0 1 2; do is_intact first/f0000"$i"; done
    for file in fs/first/f*; do await 20 is_whole "$file"; done
    has_marker fs/first/later1
    has_marker fs/elsewhere/f00000
    equal "$(gets)" 4
    diff -r plain fs
  }
  gated ext4
}

@test "readers and writers that race archive and release meet no wrong byte" {
  scenario() { gate_tool race fs 300 && equal "$(gate_log)" ""; }
  gated ext4
}

@test "the gate names what is wrong with its arguments" {
  run -2 millrace-gate mount only-one
  run -2 millrace-gate --movers 0 mount a b
  has "$output" "--movers takes 1 to 256"
  run -1 user millrace-gate mount a b
  has "$output" "it needs root"
  page=$(groff -man -Tascii -P-cbu -rLL=500n -ww "$REPO/man/millrace-gate.8")
  for option in $(millrace-gate --help | grep -oE -- '--[a-z][a-z-]+'); do has "$page" "$option"; done
  scenario() {
    unmount
    fails "attach an image with losetup" millrace-gate mount images/disk fs
    fails "refuses the option 'nonsense'" millrace-gate -o nonsense mount "$DEVICE" fs
    fails "cannot mount on missing" millrace-gate mount "$DEVICE" missing
    wipefs -qa "$DEVICE"
    fails "neither ext4, XFS nor btrfs" millrace-gate mount "$DEVICE" fs
    no_gate
  }
  gated ext4
}

@test "a user gets no pass, changes no marker, and causes no restore by an open that is refused" {
  scenario() {
    put secret 5000
    put own 5000
    chmod 600 fs/secret
    give_to_user fs/own
    release_all
    fails "Permission denied" user cat fs/secret
    fails "not permitted" user setfattr -x trusted.millrace fs/own
    for file in secret own; do is_empty_shell "fs/$file"; done
    local ask='import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); s.connect(sys.argv[1]); print(len(s.recv(1)))'
    fails "Permission denied" user ls /run/millrace-gate
    chmod -R a+rwX /run/millrace-gate
    equal "$(/usr/bin/python3 -c "$ask" /run/millrace-gate/*.socket)" 1
    equal "$(user /usr/bin/python3 -c "$ask" /run/millrace-gate/*.socket)" 0
  }
  gated ext4
}
