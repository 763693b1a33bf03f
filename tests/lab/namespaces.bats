# The lab's back end whose nodes are namespaces.
load ../lib/lab

on() { ASAN_OPTIONS+=:detect_leaks=0 lab exec "$1" sh -ec "$2"; }

# up <<<LINES
up() {
  { echo "base: host" && cat; } >lab.yaml
  lab up lab.yaml
}

# reaches FROM TO: a refusal is an answer too.
reaches() { on "$1" "timeout 0.5 bash -c ': </dev/tcp/$2/9' 2>&1 | grep -q refused"; }

# A daemon on the node holds a lock that only its end releases.
start_daemon() { on "$1" "setsid -f flock $2 sleep 1000 >/dev/null 2>&1; while flock -n $2 true; do :; done"; }
is_free() { flock -n "$1" true; }

@test "each node has its own name, address, processes, files and disks, and the host's stay as they are" {
  need_sandbox
  mkdir -p tree/lib/lab-test
  echo laid >tree/lib/lab-test/file
  up <<'YAML'
software: [{tree: tree, groups: [server]}]
nodes: {server: {disks: [8M, 16M]}, client: {count: 2}}
YAML
  equal "$(on client2 'hostname; ip -br -4 address show eth0 | awk "{ print \$3 }"; ip route | wc -l' | xargs)" \
    "client2 10.77.0.3/24 1"
  on server "echo mine >$T/written; setsid -f sleep 1000 >/dev/null 2>&1"
  [[ ! -e written && ! -e /lib/lab-test ]]
  on client1 "! pgrep sleep && test ! -e $T/written -a ! -e /lib/lab-test"
  equal "$(on server 'cat /lib/lab-test/file; for disk in $LAB_DISKS; do blockdev --getsize64 $disk; done' | xargs)" \
    "laid 8388608 16777216"
  equal "$(echo in | SECRET=leaked on server 'cat; echo "${SECRET:-out}"' | xargs)" "in out"
  run -7 on server 'exit 7'
  run -127 lab exec server no-such-program
  has "$output" "no-such-program: No such file"
}

@test "a node can be cut off, killed and restarted, and keeps only what is on its disks" {
  need_sandbox
  up <<'YAML'
nodes:
  a:
    disks: [16M]
    roles: []
    setup: mke2fs -q -t ext4 $LAB_DISKS
    boot: mount $LAB_DISKS /mnt; echo booted >>/mnt/log
  b: {}
  c: {}
YAML
  await 10 reaches b a
  lab cut a
  run ! reaches b a
  run ! reaches a b
  await 10 reaches b c
  lab join a
  await 10 reaches b a

  on a 'touch /run/gone /kept; setsid -f sleep 1000 >/dev/null 2>&1'
  lab kill a
  lab kill a
  run ! reaches b a
  run ! on a true
  has "$output" "a is not running"
  lab restart a
  lab restart a
  await 10 reaches b a
  equal "$(on a 'test -e /kept -a ! -e /run/gone; ! pgrep sleep && cat /mnt/log' | xargs)" "booted booted booted"

  lab down
  await 10 sh -c "! losetup --list | grep -q $T"
}

@test "of nodes that share processes and files, a kill ends only one's, and down all" {
  need_sandbox
  up <<<$'namespaces: {share: [Network, processes, files]}\nnodes: {n: {count: 2}}'
  start_daemon n1 "$T/one"
  start_daemon n2 "$T/two"
  equal "$(SETTING=kept on n1 'echo $SETTING; pgrep -c -P 1 flock' | xargs)" "kept 2"
  on n1 "mount -t tmpfs own /mnt; touch /mnt/lab-test"
  on n2 "test ! -e /mnt/lab-test"
  run -125 lab cut n1
  has "$output" "n1 has no network of its own"
  lab kill n1
  is_free one
  run ! is_free two

  # A command ends with its caller, and so does what it has started.
  millrace-lab exec n2 sh -c "flock $T/three sleep 1000; true" 3>&- &
  await 10 sh -c "test -e three && ! flock -n three true"
  kill -KILL $!
  await 10 is_free three

  run -125 lab down another
  has "$output" "no cluster another is up"
  lab down
  is_free two
}

@test "what namespaces cannot do is refused with the reason" {
  need_sandbox
  run -2 up <<<$'namespaces: {share: [netwrok]}\nnodes: {n: {}}'
  has "$output" "lab.yaml:2: 'netwrok' is not something to share"
  run -2 up <<<$'namespaces: {share: files}\nsoftware: [tree: .]\nnodes: {n: {}}'
  has "$output" "lab.yaml:2: nodes that share the host's files can have"
  for role in ssh gluster-server; do
    run ! up <<<$'namespaces: {share: network}\n'"nodes: {n: {roles: $role}}"
    has "$output" "$role: this role needs nodes that share neither files nor network"
  done
  run ! up <<<'nodes: {n: {roles: lustre-server}}'
  has "$output" "Lustre needs a kernel of its own"
  run ! up <<<'nodes: {n: {roles: slurm-node}}'
  has "$output" "exactly one node must have the role slurm-controller"
}

@test "a shell gets the terminal, and Ctrl-C in a run leaves nothing behind" {
  need_sandbox
  up <<<$'namespaces: {share: files}\nnodes: {n: {}}\n'"test: flock $T/held sleep 1000"
  run -3 script -qec 'millrace-lab shell n' /dev/null <<<'test -t 0 && echo "on $(hostname)"; exit 3'
  has "$output" "on n"
  lab down
  env --default-signal=INT millrace-lab run lab.yaml 3>&- &
  await 30 sh -c "test -e held && ! flock -n held true"
  kill -INT $!
  wait $! || equal $? 130
  is_free held
  nothing_is_left
}
