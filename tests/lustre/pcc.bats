# Staging through Lustre's persistent client cache. The second mount is the compute node, with its
# PCC in ./pcc, and the first is any other client. $DATA and $ELSEWHERE are one directory on each.
load ../lib/lustre_hsm

setup() {
  lustre_setup
  needs_two_mounts
  DATA=$TREE2/data ELSEWHERE=$TREE/data
  mkdir -p "$ELSEWHERE" node
  mkdir -m 700 pcc
  chown root: "$T"
}

teardown() {
  [[ ! -d ${T:-}/pcc ]] || lctl pcc del "$LUSTRE2" "$T/pcc" &>/dev/null || true
  lustre_teardown
}

node() { MILLRACE_HOME=$T/node millrace "$@"; }
node_configure() { echo "$1" >>node/millrace.conf; }
node_figure() { node jobs --local --json | jq -r ".jobs[-1].nodes[0].paths[0] | [$1] | join(\" \")"; }
cached() { node cache list --json | jq -r '[.datasets[] | "\(.kind):\(.bytes)"] | join(" ")'; }

# The rule matches nothing.
add_backend() { lctl pcc add "$LUSTRE2" "$T/pcc" -p "projid={4242} $1"; }
copies() { find pcc -type f | wc -l; }
kinds() { lfs pcc state "$@" | sed 's/.* type: \([a-z]*\).*/\1/' | xargs; }
export -f kinds

read_only_node() {
  needs_lustre_version 2.16
  add_backend "roid=5 ropcc=1"
  node_configure "pcc { roid = 5 }"
  make_files "$ELSEWHERE" 3 16K
}

# as_user ARGUMENT...: millrace without root, with the node's settings and a cache of its own.
as_user() {
  install -D -m 644 node/millrace.conf own/millrace.conf
  give_to_user own
  MILLRACE_HOME=$T/own user millrace "$@"
}

@test "a job's ro files are attached, refuse its writes, and stay until they are evicted" {
  read_only_node
  run -0 node run -q --ro "$DATA" -- bash -c 'kinds "$0"/*; cat "$0"/* | cksum; ! echo 2>&1 >>"$0/f00000"' "$DATA"
  equal "${lines[0]}" "readonly readonly readonly"
  equal "${lines[1]}" "$(cat "$ELSEWHERE"/* | cksum)"
  has "${lines[2]}" "Read-only file system"
  equal "$(node_figure .placement,.attached,.copied_files) $(cached) $(copies)" "local true 3 attached:49152 3"
  node cache evict "$DATA"
  equal "$(kinds "$DATA"/*) $(copies)" "none none none 0"
}

@test "a file that was once attached is released, and restored with its striping" {
  needs_real_lustre
  needs_lustre_version 2.16
  manage
  lfs setstripe -c 2 -S 128K "$ELSEWHERE/plain"
  lfs setstripe -E 1M -c 1 -S 1M -E -1 -c 2 -S 2M "$ELSEWHERE/composite"
  head -c 3M /dev/urandom | tee data "$ELSEWHERE/plain" >"$ELSEWHERE/composite"
  read_only_node
  node cache warm -q "$DATA"
  node cache evict "$DATA"
  millrace archive -q "$ELSEWHERE"
  millrace release -q "$ELSEWHERE"
  cmp data "$ELSEWHERE/plain"
  cmp data "$ELSEWHERE/composite"
  equal "$(lfs getstripe -c "$ELSEWHERE/plain") $(lfs getstripe -S "$ELSEWHERE/plain")" '2 131072'
  equal "$(lfs getstripe --component-count "$ELSEWHERE/composite") $(lfs getstripe -S "$ELSEWHERE/composite")" '2 2097152'
}

@test "the next job copies only what has changed, and what is gone leaves the cache" {
  read_only_node
  node cache warm -q "$DATA"
  echo new >"$ELSEWHERE/f00000"
  rm "$ELSEWHERE/f00001"
  run -0 node run -q --ro "$DATA" -- bash -c 'kinds "$0"/*; cat "$0/f00000"' "$DATA"
  equal "$output" $'readonly readonly\nnew'
  equal "$(node_figure .copied_files) $(cached) $(copies)" "1 attached:20480 2"
}

@test "attached files count against the cache's size, and those in use are not evicted" {
  read_only_node
  node_configure "cache { size = 80K }"
  make_files "$TREE/other" 3 16K
  run -0 node run -q --ro "$DATA" -- env MILLRACE_HOME="$T/node" millrace run -q --ro "$TREE2/other" -- true
  has "$output" "other stays on the shared file system: it needs"
  equal "$(kinds "$DATA"/* "$TREE2"/other/*)" "readonly readonly readonly none none none"
  node cache warm -q "$TREE2/other"
  equal "$(kinds "$DATA"/* "$TREE2"/other/*) $(copies)" "none none none readonly readonly readonly 3"
}

@test "evicting a dataset spares the files that one around it also has" {
  read_only_node
  make_files "$ELSEWHERE/part" 2 4K
  node cache warm -q "$DATA"
  node cache warm -q "$DATA/part"
  equal "$(node_figure .copied_files)" 0
  node cache evict "$DATA/part"
  equal "$(kinds "$DATA"/part/*) $(copies)" "readonly readonly 5"
  node cache evict --all
  equal "$(copies)" 0
}

@test "a user attaches and evicts their own files, and gets a copy of those that Lustre will not let them attach" {
  need_user_namespaces
  read_only_node
  run -0 as_user run -q --ro "$DATA" -- bash -c 'cat "$0"/* | cksum' "$DATA"
  has "${lines[0]}" "is staged without PCC: f0000"
  has "${lines[0]}" "only its owner may attach it"
  equal "${lines[1]} $(copies)" "$(cat "$ELSEWHERE"/* | cksum) 0"
  give_to_user "$ELSEWHERE"/f0000[01]
  chmod 600 "$ELSEWHERE/f00002"
  as_user run -q --ro "$DATA" -- true
  equal "$(kinds "$DATA"/*)" "readonly readonly none"
  as_user cache evict --all
  equal "$(copies)" 0
}

@test "without a read-only backend a job gets the mounted view, and a warning" {
  echo input >"$ELSEWHERE/file"
  run -0 node run -q --ro "$DATA" -- cat "$DATA/file"
  has "$output" "is staged without PCC: this node has no roid"
  add_backend "rwid=2 rwpcc=1"
  node_configure "pcc { roid = 5 }"
  run -0 node run -q --ro "$DATA" -- cat "$DATA/file"
  has "${lines[0]}" "has no read-only PCC backend with roid=5, which takes Lustre 2.16"
  equal "${lines[1]} $(node_figure .placement,.attached)" "input local false"
  node_configure "lustre { observe_only = yes }"
  has "$(node run -q --ro "$DATA" -- true 2>&1)" "observe_only"
}

@test "an out path is a local copy, since no overlay can lie on Lustre" {
  echo old | tee "$ELSEWHERE"/{changed,kept} >"$ELSEWHERE/removed"
  run -0 node run -q --strict --out "$DATA" -- bash -ec 'cd "$0"; echo job | tee -a changed >new; rm removed; ls "$1" | xargs' \
    "$DATA" "$ELSEWHERE"
  equal "$output; $(names_in "$ELSEWHERE"); $(cat "$ELSEWHERE"/* | xargs)" "changed kept removed; changed kept new; old job old job"
}

@test "with pcc_mode a user attaches what they may read of another's files" {
  needs_real_lustre
  needs_own_servers
  read_only_node
  chmod 600 "$ELSEWHERE/f00002"
  lctl get_param 'llite.*.pcc_mode' >modes
  lctl set_param 'llite.*.pcc_mode=0444'
  run as_user cache warm -q "$DATA"
  xargs lctl set_param <modes
  equal "$status$output $(kinds "$DATA"/*)" "0 readonly readonly none"
}

@test "a node that only observes attaches nothing" {
  read_only_node
  node_configure "lustre { observe_only = yes }"
  run -0 node run -q --ro "$DATA" -- true
  has "$output" "is staged without PCC: attaching changes layouts"
  equal "$(kinds "$DATA"/*) $(copies)" "none none none 0"
}

@test "a node takes its ids from lfsccm.conf" {
  read_only_node
  printf 'NodeName=%s rwid=2 roid=%s\n' another 6 "$(hostname -s)" 5 >lfsccm.conf
  echo "slurm { lfsccm_conf = $T/lfsccm.conf }" >node/millrace.conf
  node cache warm -q "$DATA"
  equal "$(kinds "$DATA"/*)" "readonly readonly readonly"
}

has_agent() { on_mds lctl get_param -n "mdt.$FSNAME-MDT0000.hsm.agents" | grep -q "archive_id=$1 "; }

# A daemon that was killed stays among Lustre's agents.
is_copytool() { [[ $(lslocks -nru -p "$NODE" -o PATH) == */copytool.lock* ]]; }

start_node() {
  spawn node env MILLRACE_HOME="$T/node" millraced --listen "127.$((RANDOM % 250 + 1)).$((RANDOM % 250)).2" node
  NODE=$!
  await "$PATIENCE" is_copytool
  await "$PATIENCE" has_agent 2
}

kill_node() {
  kill -KILL "$@" "$NODE"
  wait "$@" "$NODE" 2>/dev/null || true
}

# writable_node [KEYS]: a and b are archived under id 1, and the node's PCC has the id 2.
writable_node() {
  needs_own_servers
  manage
  add_backend "rwid=2 rwpcc=1 ${1:-}"
  node_configure "filesystem { path = $TREE2 } pcc { rwid = 2; native_rw = yes }"
  lfs setstripe -c 2 "$ELSEWHERE/b"
  echo a | tee "$ELSEWHERE/a" >"$ELSEWHERE/b"
  millrace archive -q "$ELSEWHERE"
  start_node
}

# start_job SCRIPT: runs it in $DATA, staged rw, and leaves the job waiting for `resume`.
start_job() {
  spawn job env MILLRACE_HOME="$T/node" millrace run -q --rw "$DATA" -- \
    bash -ec "(cd '$DATA'; $1); $PAUSE"
  JOB=$!
  await "$PATIENCE" test -e ready
}

state() { lfs hsm_state "$ELSEWHERE/$1" | sed 's/.*) *//'; }

@test "a job's writes to an archived file reach other clients while it runs, and Lustre when it ends" {
  writable_node
  start_job 'echo job >>a; echo job >>b'
  equal "$(kinds "$DATA"/[ab]) $(state a)" "readwrite readwrite released exists archived, archive_id:2"
  # With the archive's id left on it, this would give the old data, and drop the new.
  equal "$(xargs <"$ELSEWHERE/a")" "a job"
  resume
  equal "$(<job.log)" ""
  equal "$(state a); $(state b)" "exists dirty archived, archive_id:1; exists dirty archived, archive_id:1"
  equal "$(lfs getstripe -c "$ELSEWHERE/b")" 2
  equal "$(copies) $(cached)$(getfattr -m millrace.pcc "$ELSEWHERE"/[ab])" "0 "
  kill_node
  millrace archive -q "$ELSEWHERE"
  millrace release -q "$ELSEWHERE"
  equal "$(cat "$ELSEWHERE"/[ab] | xargs)" "a job a job"
}

@test "a file with no durable copy is never attached rw" {
  writable_node
  echo changed >"$ELSEWHERE/b"
  echo new >"$ELSEWHERE/c"
  # As another node's PCC leaves a file.
  echo other >"$ELSEWHERE/d"
  lfs hsm_set --exists --archived --archive-id 3 "$ELSEWHERE/d"
  start_job 'echo job | tee -a a b c d e'
  equal "$(kinds "$DATA"/[a-e])" "readwrite none none none none"
  has "$(<job.log)" "some of its files are not attached, and stay on Lustre (3, such as"
  resume
  run -0 node run -q --rw "$DATA" -- bash -c 'echo again >>"$0/a"' "$DATA"
  has "$output" "is staged without PCC"
  has "$output" "it has no current copy in an archive"
  equal "$(cat "$ELSEWHERE"/[a-e] | xargs)" "a job again changed job new job other job job"
}

@test "rw is native only where the site has opted in and the node daemon runs" {
  writable_node
  kill_node
  run -0 node run -q --rw "$DATA" -- true
  has "$output" "is staged without PCC: no node daemon is the copytool"
  start_node
  sed -i 's/native_rw = yes//' node/millrace.conf
  run -0 node run -q --rw "$DATA" -- true
  equal "$output$(node_figure .placement,.attached) $(state a)" "local false exists archived, archive_id:1"
}

@test "a node daemon refuses an rwid that an archive has" {
  node_configure "filesystem { path = $TREE2 } pcc { rwid = 1; native_rw = yes } archive { url = $T/ark }"
  refused "rwid 1 is also an archive's id" env MILLRACE_HOME="$T/node" timeout 60 millraced --listen 127.0.0.1 node
}

@test "a node does not restore a file that another with the same rwid has attached" {
  writable_node
  start_job 'echo job >>a'
  setfattr -n trusted.millrace.pcc -v "1 1 2 another" "$ELSEWHERE/a"
  run ! cat "$ELSEWHERE/a"
  await "$PATIENCE" grep -q "it is attached on another, which has rwid 2 too" node.log
  setfattr -n trusted.millrace.pcc -v "1 1 2 $(hostname)" "$ELSEWHERE/a"
  resume
  equal "$(xargs <"$ELSEWHERE/a")" "a job"
}

@test "a job's write to an attached file moves its mtime, and attaching does not" {
  writable_node
  touch -d @1000000000 "$ELSEWHERE"/[ab]
  millrace archive -q "$ELSEWHERE"
  start_job 'echo j 1<>a'
  equal "$(state a)" "released exists archived, archive_id:2"
  resume
  (($(stat -c %Y "$ELSEWHERE/a") > 1000000000))
  equal "$(stat -c %Y "$ELSEWHERE/b")" 1000000000
}

@test "a job may rename and remove attached files" {
  writable_node
  start_job 'echo job >>a; mv a ../moved; rm b'
  resume
  equal "$(xargs <"$TREE/moved") $(copies) $(node_figure .written_files,.deleted_files)" "a job 0 1 1"
}

@test "output waits in the cache while the node daemon is down, and policies leave it alone" {
  writable_node
  start_job 'echo job >>a; echo job >>b'
  equal "$(xargs <"$ELSEWHERE/b")" "a job"
  configure 'define_policy keep { status_manager = lhsm; scope { type == file } default_action = lhsm.archive; }
    define_policy free { status_manager = lhsm; scope { type == file } default_action = lhsm.release; }
    keep_rules { rule default { condition = true; } } free_rules { rule default { condition = true; } }'
  millrace scan -q
  millrace policy run -q keep
  millrace policy run -q free
  equal "$(state a); $(state b)" "released exists archived, archive_id:2; exists archived, archive_id:2"
  kill_node
  touch go
  ! wait "$JOB" || false
  has "$(<job.log)" "the output is in this node's PCC"
  refused "is kept" node cache evict --all
  start_node
  node cache flush
  equal "$(cat "$ELSEWHERE"/[ab] | xargs) $(copies)" "a job a job 0"
}

@test "discarding a job's output gives its files their archived versions" {
  writable_node
  start_job 'echo job >>a'
  kill_node
  touch go
  ! wait "$JOB" || false
  node cache discard "$(node jobs --local --json | jq -r '.jobs[-1].id')"
  equal "$(state a) $(copies) $(cached)" "released exists archived, archive_id:1 0 "
  equal "$(cat "$DATA/a" "$ELSEWHERE/b" | xargs)" "a a"
}

@test "losing the node loses only the job's writes, and they are kept if it comes back" {
  writable_node
  start_job 'echo overwritten >a; echo job >>b'
  equal "$(xargs <"$ELSEWHERE/b")" "a job"
  refused "released" millrace remove "$ELSEWHERE/a"
  kill_node "$JOB"
  touch go
  equal "$(millrace cache reclaim another "$ELSEWHERE")" "reclaimed 0 files from another"
  run -0 millrace cache reclaim "$(hostname)" "$ELSEWHERE"
  has "$output" "$ELSEWHERE/a has its archived version again"
  has "$output" "reclaimed 2 files"
  equal "$(cat "$ELSEWHERE"/[ab] | xargs); $(state b)" "a a job; exists dirty archived, archive_id:1"
  start_node
  run -0 node cache flush
  has "$output" "$DATA/a was reclaimed from this node; the job's version is kept in $T/pcc/0x"
  equal "$(cat pcc/0x* | sort | xargs); $(cat "$DATA/a" "$ELSEWHERE/a" | xargs)" "a job overwritten; a a"
}

@test "a restore that names the archive's id does not undo a job's writes" {
  writable_node
  start_job 'echo job >>a'
  restore_from 1 "$ELSEWHERE/a"
  await "$PATIENCE" grep -q "a copy under 1 would be stale" daemon.log
  resume
  equal "$(xargs <"$ELSEWHERE/a")" "a job"
}

@test "evicting a dataset's read-only copies spares one that has become writable" {
  needs_lustre_version 2.16
  writable_node "roid=2 ropcc=1"
  node_configure "pcc { roid = 2 }"
  node cache warm -q "$DATA"
  equal "$(kinds "$DATA"/[ab]) $(state a)" "readonly readonly exists archived, archive_id:1"
  start_job 'echo job >>a'
  equal "$(kinds "$DATA"/[ab])" "readwrite readwrite"
  refused "is kept" node cache evict --all
  equal "$(cached)" lent:8192
  resume
  equal "$(xargs <"$ELSEWHERE/a") $(lfs getstripe -c "$ELSEWHERE/b")" "a job 2"
}

@test "a file that the backend's rule makes in the cache is flushed too" {
  needs_real_lustre
  writable_node
  lctl pcc del "$LUSTRE2" "$T/pcc"
  lctl pcc add "$LUSTRE2" "$T/pcc" -p "fname={*.born} rwid=2 rwpcc=1"
  start_job 'echo job >new.born'
  equal "$(kinds "$DATA/new.born")" readwrite
  resume
  kill_node
  equal "$(<"$ELSEWHERE/new.born") $(copies) $(state new.born)" "job 0 exists dirty archived, archive_id:1"
}
