# What a lab must not do to the machine that it runs on, above all as root.
# shellcheck disable=SC2016 # The variables are for the nodes and the builds.
load ../lib/lab

@test "a node can change its own network's settings, but not the host's kernel" {
  need_sandbox
  host_lab 'nodes: {a: {}}' 'test: |' \
    '  test ! -w /proc/sysrq-trigger -a ! -w /proc/sys/vm/drop_caches -a -w /proc/sys/net/ipv4/ip_forward' \
    '  setpriv --dump | grep "^Capability bounding.*sys_admin" | grep -vE "sys_(time|module)"'
  lab run lab.yaml
}

@test "the NFS roles refuse nodes that have the host's kernel" {
  need_sandbox
  for role in nfs-server nfs-client; do
    host_lab "nodes: {a: {roles: $role}}"
    run -125 lab up lab.yaml
    has "$output" "NFS needs a kernel of its own"
  done
}

@test "what a step on the host starts in a process group of its own ends with the run" {
  need_sandbox
  host_lab 'nodes: {a: {}}' 'test: {on: host, run: "timeout 100 flock held sleep 100; true"}'
  for signal in TERM KILL; do
    millrace-lab run lab.yaml 3>&- &
    await 60 sh -c '! flock -n held true'
    kill "-$signal" $!
    await 30 flock -n held true
    await 30 nothing_is_left
  done
}

@test "a set-user-ID program is one in the nodes, but not in the cache, whatever the umask" {
  need_sandbox
  export MILLRACE_LAB_CACHE=$T/cache
  git init -q project
  install -m 4755 /dev/null project/program
  git -C project commit -q --allow-empty -m first
  host_lab 'nodes: {a: {}}' 'software:' '- {tree: project, into: /opt/copied}' \
    '- {git: project, build: "mkdir $DESTDIR/made; install -m 6755 /dev/null $DESTDIR/made/program"}' \
    'test: stat -c %a /opt/copied/program /made/program /made | xargs'
  mkdir cache
  has "$(umask 077 && lab run lab.yaml)" "a: 4755 6755 755"
  equal "$(find cache -type f -perm /6000)$(stat -c %a cache/{build,tree}-*/ | xargs)" "755 755"
}

@test "a build cannot write to a file system that is mounted below a system directory" {
  need_sandbox
  git init -q project
  git -C project commit -q --allow-empty -m first
  host_lab 'nodes: {a: {}}' 'software: {git: project, build: "test -w /usr/local/src || touch $DESTDIR/safe"}' 'test: test -e /safe'
  unshare --mount sh -ec 'mount -t tmpfs own /usr/local/src; exec millrace-lab run lab.yaml 3>&-'
  run -125 lab run --cache "$T/my cache" lab.yaml
  has "$output" "a Makefile would take"
}

@test "in a shared cache, root uses no layer of another user, who may use root's" {
  need_sandbox
  export MILLRACE_LAB_CACHE=$T/cache
  mkdir -m 1777 cache mine
  mkdir tools
  host_lab 'nodes: {a: {}}' 'software: {tree: tools, into: /opt/tools}' 'test: "true"'
  # The user's layers are made, though only root can start these nodes.
  user_builds() {
    MILLRACE_LAB_HOME=$T/mine/clusters run -125 user millrace-lab run --results mine/results lab.yaml 3>&-
    has "$output" "needs root"
    equal "$(cd mine && built lab)" "$1"
  }
  user_builds tree
  lab run lab.yaml
  equal "$(built lab)" tree
  equal "$(user millrace-lab cache prune --all --json | jq length)" 2
  user_builds ""

  give_to_user cache/tree-*/
  run -125 lab run lab.yaml
  has "$output" "belongs to another user"
  chmod 777 cache
  run -125 lab run lab.yaml
  has "$output" "chmod +t"
}
