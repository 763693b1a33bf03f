load ../lib/slurm
load ../lib/doctor
export DOCTOR_RUNNER=inside

# with_change FILE SED_SCRIPT COMMAND...
with_change() {
  local status=0
  cp -p "$1" "$T/saved"
  sed -i "$2" "$1"
  "${@:3}" || status=$?
  mv "$T/saved" "$1"
  return $status
}

restart() { control daemon_stop "$1" && control daemon_start "$@"; }

@test "a sound cluster has no problem, and says the same of its nodes once" {
  run -0 inside millrace doctor
  has "$output" "on n1, n2, n3: the node daemon answers"
  has "$output" "Slurm calls this release's shims"
  has "$(alice 'millrace doctor')" "only root and SlurmUser may ask them"
  inside millrace doctor --bundle "$T/report.json"
  equal "$(jq -r .slurm.BurstBufferType report.json)" burst_buffer/lua
}

@test "shims that are another's, changed or orphaned, and burst_buffer.conf's slips are named" {
  local etc=$CLUSTER/etc
  with_change "$etc/job_submit.lua" 1d finds "^problem burst buffer .*job_submit.lua is not millrace's.*slurm install"
  with_change "$etc/burst_buffer.lua" '$d' finds '^problem burst buffer .*of another release'
  with_change "$etc/burst_buffer.lua" 's/millrace_lua.so"/gone.so"/' finds '^problem burst buffer .*needs .*gone.so'
  with_change "$etc/burst_buffer.conf" d finds '^problem burst buffer .*Directive=PCC' '^warning timeouts .*put OtherTimeout='
}

@test "slurm.conf without the plugins, or with too short an epilog, is named" {
  reconfigured() { restart slurmctld && finds "$@"; }
  with_change "$SLURM_CONF" '/^BurstBufferType/d; s/^JobSubmitPlugins.*/PrologEpilogTimeout=60/' reconfigured \
    '^problem burst buffer .*BurstBufferType is not set' '^problem burst buffer .*JobSubmitPlugins lacks lua' \
    '^problem timeouts .*PrologEpilogTimeout'
  restart slurmctld
}

@test "a plugin that is not named, not there, or built for another Slurm or millrace is named on each node" {
  local stack=$CLUSTER/etc/plugstack.conf
  with_change "$stack" 's/^/#/' finds '^problem plugin n1,n2,n3: .*does not name'
  with_change "$stack" "s|^optional [^ ]*|optional $T/spank_millrace.so|" finds '^problem plugin n1,n2,n3: .*is not there'
  sed "s|^optional [^ ]*|optional $T/spank_millrace.so|" "$stack" >"$T/included.conf"
  sed 's/\(@(#)millrace [0-9.]* \)0x..../\10x1508/' "$CLUSTER/bin/spank_millrace.so" >spank_millrace.so
  with_change "$stack" "c include $T/*.conf" finds '^problem plugin n1,n2,n3: .*built for Slurm 21.08'
  sed -i 's/@(#)millrace ./@(#)millrace X/' spank_millrace.so
  with_change "$stack" "c include $T/*.conf" finds '^problem plugin n1,n2,n3: .*is not of millrace'
}

@test "a node that is down, one whose clock is off and one whose cache is open are named" {
  control daemon_stop node-n1
  control daemon_stop node-n2
  on n2 env LD_PRELOAD="$(echo /usr/lib/*/faketime/libfaketimeMT.so.1)" FAKETIME=-40s FAKETIME_DONT_FAKE_MONOTONIC=1 \
    ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0:detect_leaks=0" "$CLUSTER/start/node-n2"
  on n3 chmod 755 "$CLUSTER/local/cache"
  finds '^problem nodes n1: .*cannot be reached' '^warning clock n2: .*(3[5-9]|40) s behind' '^problem cache n3: .*chmod 700'
  on n3 chmod 700 "$CLUSTER/local/cache"
  control daemon_stop node-n2 KILL
}

@test "a node with another MUNGE key, and a munged that is not there, are named" {
  mkdir -m 755 other
  (umask 077 && head -c 128 /dev/urandom >other/key)
  inside munged --force --key-file="$T/other/key" --socket="$T/other/socket" --pid-file="$T/other/pid" \
    --log-file="$T/other/log" --seed-file="$T/other/seed" 3>&-
  sed "s|^munge.*|munge { socket = $T/other/socket }|" "$MILLRACE_HOME/millrace.conf" >other.conf
  restart node-n1 -c "$T/other.conf"
  finds '^problem munge n1: .*the MUNGE keys differ'
  inside kill "$(<other/pid)"
  await 10 test ! -e other/socket
  with_change "$MILLRACE_HOME/millrace.conf" "s|^munge.*|munge { socket = $T/other/socket }|" finds '^problem munge : .*start munged'
  control daemon_stop node-n1
}

@test "output that cannot be written back is named" {
  alice 'mkdir out'
  submit alice -w n1 <<<"#PCC --path=$W/out --mode=rw
echo result >out/file; $PAUSE"
  await 60 test -e "$T/ready"
  block
  touch "$T/go"
  await 60 is_reported .state write-back-failed
  finds '^problem alerts .*cannot be written back.*cache flush'
  unblock
}

@test "a gateway that is none of Slurm's nodes is checked too, and needs no plugin" {
  configure gateway "host = controller; nodes = n3; paths = $CLUSTER/shared"
  finds '^warning nodes controller: the node daemon cannot be reached'
  on controller sh -c 'echo $$ >"$0"; exec millraced node --listen 127.0.0.1' "$T/pid" >gateway.log 2>&1 3>&- &
  await 30 grep -q listening gateway.log
  run -1 with_change "$CLUSTER/etc/plugstack.conf" d inside millrace doctor
  inside kill "$(<pid)"
  has "$output" "on n1, n2, n3, controller: the node daemon answers"
  has "$output" "on n1, n2, n3: $CLUSTER/etc/plugstack.conf does not name"
}
