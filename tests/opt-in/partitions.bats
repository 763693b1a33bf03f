# Movers on hosts with networks of their own, which are cut off from the manager in the middle of
# their work. They keep the shared file system and the archive, so only the fence stops them.
load ../lib/recall

# far_mover NODE NUMBER: like start_mover, but behind the link to-NODE.
far_mover() {
  local config=$T/$1.conf
  on "$1" unshare --net bash -c 'echo $$ >"$0"; until [ -e "$1" ]; do sleep 0.05; done
    exec millraced -c "$1" mover' "$T/mover-$1" "$config" >"$1.log" 2>&1 3>&- &
  await 30 test -s "mover-$1"
  inside ip link add "to-$1" type veth peer name wire netns "$(<"mover-$1")"
  inside sh -c "ip address add 10.88.$2.1/24 dev to-$1; ip link set to-$1 up
    nsenter -n -t $(<"mover-$1") sh -c 'ip address add 10.88.$2.2/24 dev wire; ip link set wire up'"
  sed -E "/^manager.*host/ { s/host = [a-z]+/host = 10.88.$2.1/; s|socket = [^ ;]+|socket = /run/none| }" \
    "$MILLRACE_HOME/millrace.conf" >draft
  mv draft "$config"
  await 30 has_mover "$1"
}

cut_off() { inside ip link set "to-$1" down; }
rejoin() { inside ip link set "to-$1" up; }
has_no_lease() { is_queue "[.movers[] | select(.name == \"$1\").leases] | add // 0" 0; }
tape_is_idle() { ! inside pgrep -f "^/bin/sh $T/[t]ape.sh"; }

# interrupted VERB: n1 begins it and is cut off, and n2 takes it over and finishes.
interrupted() {
  far_mover n1 1
  touch stall-n1
  hsm "$1" --json data >result 3>&- &
  local command=$!
  await 30 has_moves 1 n1
  far_mover n2 2
  cut_off n1
  wait "$command"
  has_moves 1 n2
}

# n1 goes on with what it had, and is then given new work, which shows that it has been heard.
comes_back() {
  rm stall-n1
  await 30 tape_is_idle
  rejoin n1
  await 60 has_mover n1
  await 60 has_no_lease n1
  hsm queue drain n2
  alice 'mkdir later; echo later >later/file'
  : >moves
  hsm archive later
  has_moves 1 n1
}

setup_site() {
  configure queue 'spare_mover = no'
  manage
  control daemon_stop manager
  inside setsid -f bash -c 'echo $$ >"$0"; exec millraced --listen 0.0.0.0 manager' \
    "$CLUSTER/run/manager.pid" >>"$CLUSTER/log/manager.out" 2>&1 3>&-
  await 30 hsm queue >/dev/null
  dataset data 8 16K
  SUM=$(alice 'cat data/* | cksum')
}

@test "a mover that is cut off while it archives loses its work, and commits nothing later" {
  setup_site
  interrupted archive
  equal "$(jq .archived result)" 8
  before=$(hsm state --json data)
  stale=$(awk '$1 == "n1" { print $2 }' moves)
  comes_back
  equal "$(hsm state --json data)" "$before"
  for pack in $stale; do
    lacks "$before" "${pack##*/}"
  done
  hsm verify
}

@test "a mover that is cut off while it restores cannot replace what was written since" {
  setup_site
  hsm archive --direct data
  hsm release --stubs data
  : >moves
  interrupted restore
  equal "$(jq .restored result) $(alice 'cat data/* | cksum')" "8 $SUM"
  alice 'echo newer >data/f00000'
  before=$(cd "$CLUSTER/brick/${W##*/}" && describe data | grep -v '^\. ')
  comes_back
  equal "$(cd "$CLUSTER/brick/${W##*/}" && describe data | grep -v '^\. ')" "$before"
}
