# The NFS example under software emulation. The first test builds what the others resume.
load ../lib/lab

@test "the NFS example passes, and again from its snapshot with nothing built or copied" {
  need_qemu
  cp "$REPO/examples/lab/nfs.yaml" .
  lab run nfs.yaml
  equal "$(junit nfs)" "one client writes=ok,the other reads the same bytes=ok,root is squashed=ok"
  has "$(manifest nfs '.packages[]')" nfs-kernel-server_
  has "$(manifest nfs .kernel)" -cloud-amd64
  nothing_is_left

  like_nfs again <<'YAML'
test:
  - {on: server, run: 'test -z "$(ls /srv/nfs | grep -v lost+found)"'}
  - on: host
    run: |
      test $(($(millrace-lab exec client2 date +%s) - $(date +%s))) -ge -10
      test "$(du -kc "$MILLRACE_LAB"/*.disk | awk 'END { print $1 }')" -lt 20000
YAML
  lab run again.yaml
  equal "$(manifest again .from_snapshot) $(built again)" "true "
}

@test "by hand: exec carries bytes and statuses, and a node can be cut off, killed and restarted" {
  need_qemu
  lab up "$REPO/examples/lab/nfs.yaml"
  run -125 lab up "$REPO/examples/lab/nfs.yaml"
  has "$output" "is already up"
  head -c 3M /dev/urandom >data
  lab exec client1 cat <data >back
  cmp data back
  run -7 --separate-stderr lab exec server -- sh -c 'echo "$1 $LAB_ADDRESS"; echo no >&2; exit 7' - $'a\nb' </dev/null
  # shellcheck disable=SC2154 # `run` sets it.
  equal "$output/$stderr" $'a\nb 10.77.0.1/no'
  run -127 lab exec client1 absent </dev/null
  has "$(script -qec 'millrace-lab shell client2' /dev/null <<<'tty; exit' 3>&-)" /dev/pts/0

  reaches() { lab exec client2 timeout "$1" bash -c ': </dev/tcp/server/2049' </dev/null; }
  lab cut server
  run ! reaches 1
  lab join server
  reaches 60

  lab exec client1 sh -c 'echo kept >/file; sync /file; touch /run/lost; echo shared >/mnt/nfs/file' </dev/null
  lab kill client1
  run -125 lab exec client1 true
  has "$output" "client1 is down"
  lab restart client1
  equal "$(lab exec client1 sh -c 'cat /file /mnt/nfs/file; test ! -e /run/lost' </dev/null)" $'kept\nshared'

  equal "$(lab cache list --json | jq '[.[] | select(.in_use)] | length >= 5')" true
  lab down
  nothing_is_left
}

@test "a panic on one node ends a test on another, and shows that node's console" {
  need_qemu
  like_nfs panic <<'YAML'
test:
  - {name: arm, on: server, run: '(sleep 2; echo c >/proc/sysrq-trigger) & :'}
  - {name: wait, on: client, run: sleep 200}
  - {name: never, run: 'true'}
YAML
  run -124 lab run panic.yaml
  has "$output" "server had a kernel panic"
  has "$output" "the console of server"
  has "$output" sysrq_handle_crash
  has "$(<"$(latest panic)/server.console")" "Kernel panic"
  has "$(junit panic)" "=failure,"
  has "$(junit panic)" "never=skipped"
  nothing_is_left
}

@test "Ctrl-C, and even kill -9, leave nothing running" {
  need_qemu
  like_nfs long <<<"test: {on: host, run: 'cd \$MILLRACE_LAB; touch $T/started; sleep 200'}"
  for signal in INT KILL; do
    rm -f started
    env --default-signal=INT millrace-lab run long.yaml 3>&- &
    await 200 test -e started
    (($(cluster_processes | wc -l) >= 6))
    kill "-$signal" $!
    wait $! && status=0 || status=$?
    equal "$(kill -l "$status")" "$signal"
    if [[ $signal == INT ]]; then
      nothing_is_left
      has "$(manifest long .message)" interrupted
    fi
    await 30 nothing_is_left
  done
}
