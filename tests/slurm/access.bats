load ../lib/slurm
load ../lib/api

# credential USER AUDIENCE METHOD TARGET [BODY]: one that is bound as millrace binds its own.
credential() {
  printf 'millrace request\0%s\0%s\0%s\0%s' "$2" "$3" "$4" "${5:-}" | sha256sum | cut -c 1-64 | tr a-f A-F |
    basenc -d --base16 | inside setpriv --reuid="$1" munge --socket "$CLUSTER/munge/socket"
}

http() { inside curl -sS --noproxy '*' -w ' %{http_code}' "$@" | tr -d '\n'; }

@test "naming another's private directory gains nothing, though it is cached" {
  alice 'mkdir -m 700 private; echo TOPSECRET >private/file'
  job alice -w n1 <<<$'#PCC -p private -m ro\ncat private/file'
  equal "$OUT" TOPSECRET
  for mode in ro rw out; do
    job bob -w n1 <<<"#PCC -p private,private/file -m $mode
cat private/file; ls $CLUSTER/local/cache"
    lacks "$OUT" TOPSECRET
    has "$OUT" "$W/private stays on the shared file system"
    has "$OUT" "cache': Permission denied"
  done
}

@test "users who may read a dataset share one copy, and each gets only what they may read" {
  alice 'mkdir data; echo public >data/open; echo team >data/group; chgrp team data/group; chmod 640 data/group'
  script=$'#PCC -p data -m ro\nstat -c "%i %U" data/open; cat data/*'
  job alice -w n2 <<<"$script"
  first=$OUT
  job bob -w n2 <<<"$script"
  equal "$OUT" "$first"
  equal "$(report '.nodes[0].paths[0].copied_files')" 0

  alice '(umask 077; echo TOPSECRET >data/secret)'
  job alice -w n2 <<<"$script"
  has "$OUT" TOPSECRET
  job bob -w n2 <<<"$script"
  has "$OUT" "$first"
  has "$OUT" "data/secret: Permission denied"
  equal "$(report '.nodes[0].paths[0].copied_files')" 0
}

@test "swapping a path for a symlink during staging gains nothing" {
  configure cache 'bandwidth = 1M; threads = 1'
  alice 'mkdir -m 700 private; echo TOPSECRET >private/file'
  for swap in 'mv data/sub old-sub; ln -s ../private data/sub' 'mv data old; ln -s private data'; do
    bob 'rm -rf data; mkdir -p data/sub; head -c 2M /dev/urandom >data/a-large; echo harmless >data/sub/file'
    submit bob -w n3 <<<"#PCC -p data -m ro
$PAUSE; cat data/sub/file data/file; grep -c private /proc/self/mounts"
    await 30 sh -c "ls $CLUSTER/disks/n3/cache/jobs/test-$JOB-*/listing-0"
    bob "$swap"
    touch go
    finish
    rm go
    lacks "$OUT" TOPSECRET
    equal "${OUT##*$'\n'}" 0
    run -1 grep -r TOPSECRET "$CLUSTER/disks/n3/cache"
  done
}

@test "write-back has only the user's rights, and that process has no capabilities" {
  alice 'mkdir theirs'
  submit bob -w n1 <<<"#PCC -p out -m rw --sync-every=1h
mkdir out/sub; echo x >out/sub/planted; $PAUSE"
  await 30 test -e ready
  # The job does not wait for it to start.
  has_one_actor() { actor=$(inside pgrep -u bob -f 'millrace-worker act') && [[ $actor != *$'\n'* ]]; }
  await 30 has_one_actor
  status=$(inside cat "/proc/$actor/status")
  has "$status" $'Uid:\t60002\t60002\t60002\t60002'
  has "$status" $'CapPrm:\t0000000000000000'
  has "$status" $'Groups:\t60002 60003'
  run ! bob "ls /proc/$actor/fd"
  bob 'ln -s ../theirs out/sub'
  touch go
  finish
  equal "$(inside ls -A "$W/theirs")" ""
  equal "$(shared out/sub/planted)" x
}

@test "a set-uid program in a view gives no privilege, and system directories are not staged" {
  inside install -D -m 4755 /usr/bin/id "$W/data/id"
  job bob <<<$'#PCC -p data,/etc -m ro\ndata/id -u'
  has "$OUT" "/etc stays on the shared file system: it belongs to the operating system"
  equal "${OUT##*$'\n'}" 60002
}

@test "a job cannot borrow another's view through its environment" {
  submit alice -w n1 <<<"#PCC -p out -m rw
echo TOPSECRET >out/file; $PAUSE"
  await 30 test -e ready
  run bob "srun -w n1 --export=ALL,MILLRACE_JOB_$((JOB % 128))=$JOB,SLURM_JOB_UID=60001 cat out/file"
  has "$output" "No such file"
}

@test "users see only their own jobs, over the socket and over TCP" {
  job alice <<<$'#PCC -p out -m rw\ntrue'
  printf 'manager { host = controller; socket = /absent }\nmunge { socket = %s }\n' "$CLUSTER/munge/socket" >remote.conf
  for config in "$CLUSTER/millrace/millrace.conf" "$T/remote.conf"; do
    has "$(as alice millrace -c "$config" jobs "$JOB")" "job $JOB of alice"
    run -1 as bob millrace -c "$config" jobs "$JOB"
    has "$output" "you have no job $JOB"
    lacks "$(as bob millrace -c "$config" jobs)" alice
  done
}

@test "only root and SlurmUser may speak for a job" {
  has "$(as bob curl -sS --unix-socket /run/millrace/manager.sock -X POST http://x/v1/jobs/1/release)" "only root and SlurmUser"
  body='{"job":{"key":"k","id":"1","uid":60001,"gid":60001}}'
  has "$(http -H "Authorization: Munge $(credential bob n1 POST /v1/node/jobs "$body")" -d "$body" http://n1:7941/v1/node/jobs)" \
    'not uid 60002"} 403'
}

@test "over TCP each route refuses a stranger, and a user or SlurmUser whom it is not for" {
  count=0
  while read -r access method path; do
    path=${path//\*/1} audience=manager url=http://controller:7940 caller=bob count=$((count + 1))
    [[ $path != /v1/node/* ]] || audience=n1 url=http://n1:7941
    [[ $access != root ]] || caller=slurm
    has "$path $(http -X "$method" "$url$path")" " 401"
    [[ $access == @(user|anybody) ]] ||
      has "$path $(http -X "$method" -H "Authorization: Munge $(credential $caller $audience "$method" "$path")" "$url$path")" " 403"
  done < <(api_tool described rights)
  ((count > 40))
}

@test "the plugin writes nothing through a cache that a user has made before root could" {
  echo precious >roots
  submit bob -H -w n3 <<<true
  bob "mkdir -p $T/cache/current/$JOB; ln -s $T/roots $T/cache/current/$JOB/stderr"
  on n3 mount --bind "$T/cache" "$CLUSTER/local/cache"
  inside scontrol release "$JOB"
  finish
  on n3 umount --lazy "$CLUSTER/local/cache"
  equal "$(<roots)" precious
  has "$OUT" "$CLUSTER/local/cache"
}

@test "a request that is unsigned, replayed, altered, misdirected, oversized or malformed is refused" {
  has "$(http http://controller:7940/v1/jobs)" 'no MUNGE credential"} 401'
  header="Authorization: Munge $(credential bob manager GET /v1/jobs)"
  has "$(http -H "$header" http://controller:7940/v1/jobs)" " 200"
  has "$(http -H "$header" http://controller:7940/v1/jobs)" 'Replayed credential"} 401'
  has "$(http -H "Authorization: Munge $(credential root n1 POST /v1/node/jobs '{}')" -d '{"x":1}' http://n1:7941/v1/node/jobs)" " 401"
  has "$(http -H "Authorization: Munge $(credential root n2 GET /v1/node/jobs/k)" http://n1:7941/v1/node/jobs/k)" 'not for n1"} 401'
  has "$(http --unix-socket /run/millrace/manager.sock -H 'Content-Length: 99999999' -d x http://x/v1/jobs/1/start)" " 413"
  for body in '{' '{"job":{"key":"../x","id":"1","uid":0,"gid":0}}'; do
    has "$(http -H "Authorization: Munge $(credential root n1 POST /v1/node/jobs "$body")" -d "$body" http://n1:7941/v1/node/jobs)" " 400"
  done
}

@test "an answer from a stand-in on the manager's port is not believed" {
  control daemon_stop manager
  mkdir v1
  echo '{"jobs": []}' >v1/jobs
  as bob sh -c "cd $T; echo \$\$ >pid; exec /usr/bin/python3 -m http.server -b 127.0.0.1 7940" >/dev/null 2>&1 3>&- &
  control await 30 is_listening 7940
  run -1 as alice millrace jobs
  inside kill "$(<pid)"
  wait $! || true
  has "$output" "the answer cannot be trusted"
}
