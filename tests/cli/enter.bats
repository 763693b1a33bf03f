load ../lib/cli

run_id() { "${RUNNER:-user}" millrace jobs --json | jq -r '.jobs[-1].id'; }
is_in_state() { [[ $(user millrace jobs --json | jq -r '.jobs[-1].state') == "$1" ]]; }

@test "a guest shares the job's views and ids, also from a working directory inside one" {
  need_user_namespaces
  user mkdir data work out
  start_paused --ro data --rw work --out out -- sh -c "echo job | tee work/a >out/a; $PAUSE; cat work/b"
  id=$(run_id)
  equal "$(user millrace enter "$id" -- sh -c 'cat work/a out/a; id -u; echo $MILLRACE_PATH_1' | xargs)" \
    "job job $USER_ID $T/work"
  has "$(user millrace enter "$id" -- grep CapEff /proc/self/status)" 0000000000000000
  run -1 user millrace enter "$id" -- touch data/new
  has "$output" "Read-only file system"
  (cd work && echo 'echo guest >b' | SHELL=/bin/sh user millrace enter "$id")
  equal "$(user millrace enter "$id" -- millrace enter "$id" -- cat work/b)" guest
  [[ ! -e work/a && ! -e work/b ]]
  resume
  has "$(<log)" guest
  lacks "$(<log)" warning
  equal "$(cat work/a work/b out/a | xargs)" "job guest job"
}

@test "enter exits as its command did, and passes signals on" {
  start_paused -- sh -c "$PAUSE"
  id=$(run_id)
  run -7 user millrace enter "$id" -- sh -c 'exit 7'
  run -127 user millrace enter "$id" -- ./no-such-program
  has "$output" "cannot run ./no-such-program"
  user_exec millrace enter "$id" -- sh -c 'trap "exit 9" TERM; touch in; while [ ! -e go ]; do sleep 0.02; done' 3>&- &
  await 30 test -e in
  kill $!
  wait $! || status=$?
  equal "$status" 9
  resume
}

@test "a job can be entered after its command has moved to other namespaces" {
  need_user_namespaces
  user mkdir work
  start_paused --rw work -- unshare -Urm sh -c "echo job >work/a; mount -t tmpfs none work; $PAUSE"
  equal "$(user millrace enter "$(run_id)" -- cat work/a)" job
  resume
}

@test "results go back while a guest is inside, and the guest's when it leaves" {
  need_user_namespaces
  user mkdir work out
  start_paused --rw work --out out -- sh -c "echo job | tee work/a >out/a; $PAUSE"
  id=$(run_id)
  user_exec millrace enter "$id" -- sh -c 'touch in; while [ ! -e leave ]; do sleep 0.02; done
    echo guest | tee -a work/a >>out/a' 3>&- &
  guest=$!
  await 30 test -e in
  resume
  early=$(cat work/a out/a | xargs)
  run user millrace enter "$id" -- true
  touch leave
  wait $guest
  equal "$early" "job job"
  has "$output" "job $id has ended"
  has "$(<log)" "processes are still in the job's view"
  equal "$(cat work/* out/* | xargs)" "job guest job guest"
  is_in_state "done"
}

@test "a login that drops ends its guest, whose writes are kept" {
  need_user_namespaces
  user mkdir work
  start_paused --rw work -- sh -c "$PAUSE"
  user_exec script -qc "exec millrace enter $(run_id) -- sh -c 'echo guest >work/a; touch in; exec sleep 60'" \
    /dev/null </dev/null >/dev/null 3>&- &
  login=$!
  await 30 test -e in
  resume
  is_in_state lingering
  kill -KILL $login
  await 20 is_in_state "done"
  equal "$(<work/a)" guest
}

@test "root's job is entered without a user namespace, and not by another user" {
  need_mounts
  mkdir work
  MILLRACE_HOME=$TOP/root millrace run --rw work -- sh -c "echo job >work/a; $PAUSE" >log 2>&1 3>&- &
  await 30 test -e ready
  id=$(MILLRACE_HOME=$TOP/root RUNNER=env run_id)
  equal "$(MILLRACE_HOME=$TOP/root millrace enter "$id" -- cat work/a)" job
  run -1 user millrace enter "$id" -- touch entered
  has "$output" "you have no job $id on this machine, and only your own can be entered"
  touch go
  wait $!
  [[ ! -e entered ]]
}

@test "a job that is staging, killed or over is refused with the reason" {
  need_user_namespaces
  make_files data 1 2M
  user_exec millrace run --bandwidth 1k --ro data -- true >log 2>&1 3>&- &
  await 30 is_in_state staging
  id=$(run_id)
  run user millrace enter "$id" -- true
  kill -KILL $!
  wait $! || true
  has "$status $output" "1 millrace: job $id is still being staged"
  run -1 user millrace enter "$id" -- true
  has "$output" "its millrace run was killed"
  user millrace run -- true
  run -1 user millrace enter "$(run_id)" -- true
  has "$output" "has ended"
}

@test "enter refuses bad usage" {
  run -2 user millrace enter
  has "$output" "needs a job id"
  run -2 user millrace enter 42 ls
  has "$output" "put -- before a command"
  run -2 user millrace enter run-12345678 --node n1
  has "$output" "--node is for Slurm jobs"
  for id in '' 0 x 1,2 1_ 1_2_3 +1 1.0 99999999999; do
    run -2 user millrace enter "$id"
    has "$output" "is not a job id"
  done
}
